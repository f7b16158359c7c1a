"""From an ONNX model to `ge`. This needs the optional package `onnx`."""
