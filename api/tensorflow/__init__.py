"""TensorFlow's frozen graphs. Reading one does not need TensorFlow."""

from msir.tensorflow._model import Model, load, read_module

__all__ = ["Model", "load", "read_module"]
