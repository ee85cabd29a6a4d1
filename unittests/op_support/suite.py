"""Makes OpTest classes from a line or two each."""

import inspect
import zlib
from pathlib import Path

import numpy as np

from oarlock import registry
from oarlock.testing import OpTest

WIDE = ("float64", "float32")
FLOATS = (*WIDE, "float16", "bfloat16")
SIGNED = ("int8", "int16", "int32", "int64")
# OpTest reads uint16 as bfloat16.
INTEGERS = (*SIGNED, "uint8", "uint32", "uint64")
COMPLEXES = ("complex64", "complex128")
EVERY = (*FLOATS, *INTEGERS, *COMPLEXES, "bool")
AS_GIVEN = (None,)

ONCE_DIFFERENTIABLE = ("deformable_conv", "masked_select", "sequence_pool")

SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -1.5])
# Past two grains of the thread pool, and no multiple of a vector's length.
LARGE = (131, 257)


class Suite:
    """Adds OpTest classes to the module whose globals it is given."""

    def __init__(self, namespace):
        self._namespace = namespace
        self.random = np.random.default_rng(zlib.crc32(Path(namespace["__file__"]).name.encode()))

    def normal(self, *shape):
        return self.random.standard_normal(shape)

    def positive(self, *shape):
        return self.random.uniform(0.2, 2, shape)

    def whole(self, low, high, *shape):
        """Whole numbers as float64, so that they take each dtype of a case."""
        return self.random.integers(low, high, shape).astype(np.float64)

    def indices(self, count, *shape):
        return self.random.integers(0, count, shape)

    def distinct(self, *shape):
        """Values without ties. Up to 256 of them stay apart in bfloat16."""
        count = int(np.prod(shape))
        return (self.random.permutation(count).reshape(shape) - count // 2) / 16

    def add(self, op_type, name, inputs, reference, attrs=None, *, dtypes=WIDE, **options):
        """One class for each dtype, to which the float64 and complex128 inputs are converted.

        `reference` gets the inputs in order, with floats widened again, and those attributes that
        it has parameters for. It returns the op's first output, or a dict of outputs.

        Options: `grad`, the inputs to differentiate (by default all that can be); `of`, the
        outputs to differentiate; `twice`, false where the gradient jumps; `atol` and `rtol`; and
        `mkldnn_forward` and `mkldnn_backward`, primitives that must run on oneDNN, in which case
        only that place is checked.
        """
        for dtype in dtypes:
            title = "_".join(filter(None, ["Test", op_type, name, dtype]))
            assert title not in self._namespace, f"{title} is defined twice"
            members = {
                "__module__": self._namespace["__name__"],
                "op_type": op_type,
                "attrs": attrs or {},
                "dtype": dtype,
                "given": inputs,
                "reference": staticmethod(reference),
                **options,
            }
            members.setdefault("grad", _differentiable(op_type, inputs, dtype))
            base = _WithGradient if members["grad"] and dtype in (*FLOATS, None) else _Forward
            self._namespace[title] = type(title, (base,), members)


def classes_in(folder):
    """The OpTest classes of a folder's test files, whether or not pytest has collected them."""
    for path in sorted(Path(folder).glob("test_*.py")):
        namespace = {"__name__": path.stem, "__file__": str(path)}
        exec(compile(path.read_text(), path, "exec"), namespace)
        for value in namespace.values():
            if isinstance(value, type) and issubclass(value, OpTest) and hasattr(value, "op_type"):
                yield value


def primitive_of(kernel):
    return kernel.name.partition("/")[0]


def _differentiable(op_type, inputs, dtype):
    schema = registry.schema(op_type)
    if not schema.differentiable or dtype is None:
        return []
    names = []
    for slot in schema.inputs:
        entry = inputs.get(slot.name)
        if entry is None or slot.no_grad:
            continue
        for name, value in entry if isinstance(entry, list) else [(slot.name, entry)]:
            array = np.asarray(value[0] if isinstance(value, tuple) else value)
            if array.dtype == np.float64:
                names.append(name)
    return names


def _map(function, entry):
    """Applies `function` to the arrays in any of OpTest's forms."""
    if isinstance(entry, dict):
        return {slot: _map(function, value) for slot, value in entry.items()}
    if isinstance(entry, list):
        return [(name, _map(function, value)) for name, value in entry]
    if isinstance(entry, tuple):
        return function(entry[0]), entry[1]
    return function(np.asarray(entry))


def _widened(array):
    if array.dtype.name in FLOATS:
        return array.astype(np.float64)
    return array.astype(np.complex128) if array.dtype.kind == "c" else array


def _attributes_for(reference, attrs):
    if not inspect.isfunction(reference):
        return {}
    parameters = inspect.signature(reference).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return attrs
    return {name: value for name, value in attrs.items() if name in parameters}


class _Forward(OpTest):
    atol = 0
    rtol = None
    mkldnn_forward = mkldnn_backward = ()

    def setUp(self):
        self.use_mkldnn = bool(self.mkldnn_forward)
        with np.errstate(all="ignore"):
            self.inputs = _map(self._narrowed, self.given)
            arguments = [
                [value for _, value in entry] if isinstance(entry, list) else entry
                for entry in _map(_widened, self.inputs).values()
            ]
            result = self.reference(*arguments, **_attributes_for(self.reference, self.attrs))
            if not isinstance(result, dict):
                result = {registry.schema(self.op_type).outputs[0].name: result}
            self.outputs = _map(self._narrowed, result)

    def test_output(self):
        rtol = self.rtol or (1e-10 if self.dtype in ("float64", "complex128") else None)
        self.check_output(atol=self.atol, rtol=rtol, equal_nan=True)
        self.assert_on_mkldnn(self.mkldnn_forward, self.forward_kernels())

    def assert_on_mkldnn(self, primitives, ran):
        on_mkldnn = {primitive_of(kernel) for kernel in ran if kernel.place == "mkldnn"}
        self.assertLessEqual(set(primitives), on_mkldnn, [kernel.name for kernel in ran])

    def _narrowed(self, array):
        converts = array.dtype == np.float64 or (
            array.dtype == np.complex128 and self.dtype in COMPLEXES
        )
        return array.astype(self.dtype) if converts and self.dtype else array


class _WithGradient(_Forward):
    of = None
    twice = True

    def test_gradient(self):
        limit = {"float64": 1e-6, "float32": 1e-4}.get(self.dtype, 0.005)
        self.check_grad(self.grad, self.of or next(iter(self.outputs)), max_relative_error=limit)
        self.assert_on_mkldnn(self.mkldnn_backward, self.backward_kernels())
        twice = (
            self.twice
            and self.op_type not in ONCE_DIFFERENTIABLE
            and not self.attrs.get("is_sparse")
        )
        if twice and self.dtype == "float64":
            self.check_double_grad(self.grad, self.of or next(iter(self.outputs)), limit)
