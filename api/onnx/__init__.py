"""Importing ONNX models, and exporting to ONNX. This needs the optional package `onnx`."""

from importlib.util import find_spec

if find_spec("onnx") is None:
    raise ModuleNotFoundError("ONNX needs the package onnx: pip install 'msir[onnx]'", name="onnx")

from msir.onnx import backend
from msir.onnx._exporting import export, write_module
from msir.onnx._model import Model, load, read_module

__all__ = ["Model", "backend", "export", "load", "read_module", "write_module"]
