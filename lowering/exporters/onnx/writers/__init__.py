"""How each `ge` operator is spelt in ONNX. One that has no writer is decomposed first."""

from msir.lowering.exporters.onnx.writers import arithmetic, layers, movement

__all__ = ["arithmetic", "layers", "movement"]
