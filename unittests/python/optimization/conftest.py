import pytest

from oarlock import _core
from optimization_support import flags


@pytest.fixture(params=_core.vector_targets())
def audited_on_each_target(request):
    _core.select_vector_target(request.param)
    with flags(check_kernels=True, num_threads=2):
        yield
    _core.select_vector_target("")
