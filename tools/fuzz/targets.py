"""All that can be fuzzed, by name."""

from tools.fuzz import data_sets, foreign_models, op_calls, saved_files
from tools.fuzz.running import Target

TARGETS: dict[str, Target] = {
    "ops": op_calls.target,
    "programs": saved_files.programs,
    "parameters": saved_files.parameters,
    "checkpoints": saved_files.checkpoints,
    "pickles": saved_files.pickles,
    "shares": saved_files.shares,
    "engines": foreign_models.engines,
    "onnx": foreign_models.onnx_models,
    "caffe": foreign_models.caffe_models,
    "data": data_sets.target,
}
