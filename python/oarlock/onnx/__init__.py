"""Runs, trains, quantizes and writes ONNX models. It needs the package `onnx`."""

import importlib.util

if importlib.util.find_spec("onnx") is None:
    raise ImportError("oarlock.onnx needs the package onnx: pip install 'oarlock[onnx]'")

from oarlock.onnx import backend
from oarlock.onnx._export import export
from oarlock.onnx._halide import Layout, Model
from oarlock.onnx._loaded import LoadedModel, load
from oarlock.onnx._quantize import quantize

__all__ = ["Layout", "LoadedModel", "Model", "backend", "export", "load", "quantize"]
