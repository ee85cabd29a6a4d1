"""Which of Paddle's modules has which of oarlock's names."""

import importlib
import importlib.util
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import oarlock
from oarlock import _dtypes, dataset, fluid, reader
from oarlock.compat import _devices, _static, _text
from oarlock.fluid import layers

# The modules of Paddle's test folder that compat has a version of, each in `_<name>.py`.
HELPERS = ("op_test", "decorator_helper", "gradient_checker", "testsuite")
# Those that it lacks, and whose names do not begin with "test_".
OTHER_SIBLINGS = (
    "convert",
    "mkldnn_op_test",
    "op_test_xpu",
    "py_precise_roi_pool",
    "rnn_numpy",
    "sequence",
)

SAME_AS = {
    "paddle.fluid.layers.core": "paddle.fluid.core",
    "paddle.framework.core": "paddle.fluid.core",
    "paddle.utils.unique_name": "paddle.fluid.unique_name",
}


def _pick(module: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


_PLACES = _pick(oarlock, "CPUPlace CUDAPlace CustomPlace MLUPlace NPUPlace XPUPlace")
_BUILT_WITH = _pick(fluid.core, "is_compiled_with_cuda") | _devices.BUILT_WITH
_DEVICE = _pick(_devices, "get_device set_device")
_DEFAULT_DTYPE = _pick(_static, "get_default_dtype set_default_dtype")
_DTYPES = {name: code for code, name in _dtypes.NAMES.items()} | {"dtype": _dtypes.VarType}
_NEVER_EAGER = dict.fromkeys(
    (
        "in_dygraph_mode",
        "_non_static_mode",
        "_in_legacy_dygraph",
        "_in_eager_without_dygraph_check",
    ),
    _static.in_dynamic_mode,
)
_DYGRAPH = {
    "disable_dygraph": _static.enable_static,
    "enabled": _static.in_dynamic_mode,
    "switch_to_static_graph": _static.switch_to_static_graph,
}
_FRAMEWORK = {
    **_BUILT_WITH,
    **_NEVER_EAGER,
    **_pick(oarlock, "get_flags set_flags"),
    **_pick(_devices, "_current_expected_place"),
}

# What each module has beyond its namesake in oarlock.fluid, if it has one.
_ADDED: dict[str, Mapping[str, Any]] = {
    "paddle": {
        **_PLACES,
        **_BUILT_WITH,
        **_DEVICE,
        **_DTYPES,
        **_DEFAULT_DTYPE,
        **_pick(oarlock, "get_flags seed set_flags"),
        **_pick(_static, "enable_static in_dynamic_mode"),
        **_pick(fluid, "ParamAttr"),
        **_pick(reader, "batch"),
    },
    "paddle.dataset": {},
    **{f"paddle.dataset.{name}": vars(getattr(dataset, name)) for name in dataset.__all__},
    "paddle.reader": vars(reader),
    "paddle.reader.decorator": vars(reader),
    "paddle.compat": vars(_text),
    "paddle.device": _PLACES | _BUILT_WITH | _DEVICE,
    "paddle.fluid": _FRAMEWORK | _pick(_static, "disable_dygraph"),
    "paddle.fluid.backward": {
        "_append_grad_suffix_": fluid.framework.grad_var_name,
        "_as_list": _static.as_list,
    },
    "paddle.fluid.core": _BUILT_WITH
    | _pick(
        _devices,
        "cudnn_version is_bfloat16_supported supports_bfloat16 supports_int8 supports_vnni",
    ),
    "paddle.fluid.data_feeder": _pick(_static, "convert_dtype"),
    "paddle.fluid.dygraph": _DYGRAPH,
    "paddle.fluid.dygraph.base": _DYGRAPH,
    "paddle.fluid.framework": _FRAMEWORK | _pick(_static, "_enable_legacy_dygraph"),
    "paddle.fluid.tests": {},
    "paddle.fluid.tests.unittests": {},
    "paddle.framework": _PLACES | _DEFAULT_DTYPE | _NEVER_EAGER | _pick(oarlock, "seed"),
    "paddle.static": {
        **_pick(fluid, "Executor Program Variable append_backward gradients"),
        **_pick(fluid, "default_main_program default_startup_program program_guard"),
        **_pick(fluid, "global_scope scope_guard"),
        **_pick(layers, "accuracy create_global_var create_parameter"),
        **_pick(
            fluid,
            "BuildStrategy CompiledProgram ExecutionStrategy cpu_places cuda_places name_scope",
        ),
        **_pick(fluid, "load load_program_state save set_program_state"),
        **_pick(_static, "data load_inference_model save_inference_model"),
    },
    # Only those whose arguments are the same in Paddle 2.
    "paddle.static.nn": _pick(fluid, "embedding")
    | _pick(
        layers,
        "batch_norm conv2d conv2d_transpose conv3d conv3d_transpose group_norm instance_norm "
        "layer_norm sequence_first_step sequence_last_step sequence_pool while_loop "
        "case cond switch_case",
    ),
    "paddle.utils": {},
    "paddle.version": {"mkl": lambda: "OFF"},
    # Paddle divides its layers among other files than oarlock does.
    **{
        f"paddle.fluid.layers.{file}": vars(layers)
        for file in (
            "control_flow",
            "detection",
            "io",
            "loss",
            "metric_op",
            "nn",
            "ops",
            "sequence_lod",
            "tensor",
        )
    },
}


def is_module(name: str) -> bool:
    return name in _ADDED or name in SAME_AS


def sources(name: str) -> list[Mapping[str, Any]]:
    """Where the module's names come from, in order. oarlock's own have the first word."""
    added = [_ADDED[name]] if name in _ADDED else []
    if not f"{name}.".startswith("paddle.fluid."):
        return added
    own = name.replace("paddle", "oarlock", 1)
    try:
        exists = importlib.util.find_spec(own) is not None
    except ModuleNotFoundError:
        exists = False
    return [vars(importlib.import_module(own)), *added] if exists else added
