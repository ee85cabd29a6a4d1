import pytest

from tools import layering


def faults(root, file, text):
    (root / file).parent.mkdir(parents=True)
    (root / file).write_text(text)
    return layering.check(root, {"relu", "prim.add"})


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("platform/a.h", '#include "framework/tensor.h"', "may not include framework/tensor.h"),
        ("framework/passes/a.cc", "# include <operators/expr.h>", "operators/expr.h"),
        ("operators/a.cc", '#include "../kernels/b.h"', "may not include kernels/b.h"),
        ("kernels/cpu/a.inc", '#include "pybind/b.h"', "pybind/b.h"),
        ("framework/a.cc", "#include <oneapi/dnnl/dnnl.hpp>", "header oneapi/dnnl/dnnl.hpp"),
        ("framework/a.cc", "#include <cuda_runtime.h>", "cuda_runtime.h"),
        ("framework/a.h", "dnnl::memory m;", "dnnl::memory"),
        ("framework/a.h", "namespace dnnl { struct engine; }", "namespace dnnl"),
        ("framework/passes/a.h", "cudaStream_t s;", "cudaStream_t"),
        ("framework/a.cc", 'if (type == "relu") {}', "the op 'relu'"),
        ("framework/a.cc", 'Call("prim.add_grad");', "the op 'prim.add_grad'"),
        ("framework/a.cc", 'f(\'"\', "//", "relu");', "the op 'relu'"),
    ],
)
def test_a_fault_is_found_at_its_line(tmp_path, file, text, words):
    (fault,) = faults(tmp_path, file, f"/* Two\nlines. */\n{text}\n")
    assert fault.startswith(f"{file}:3: ")
    assert words in fault


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("kernels/a.cc", '#include "platform/b.h"\n#include <dnnl.hpp>\ndnnl::memory m("relu");'),
        ("framework/passes/a.h", 'auto name = "relu";'),
        ("framework/a.cc", '// Not "relu", nor dnnl::memory.\n// #include "kernels/b.h"'),
        ("framework/a.cc", 'Warn("mkldnn_data_type", key.use_mkldnn, "relu is an op");'),
    ],
)
def test_what_is_allowed_passes(tmp_path, file, text):
    assert faults(tmp_path, file, text) == []
