"""From `ge` to an ONNX model. This needs the optional package `onnx`."""
