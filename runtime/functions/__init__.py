"""MindSpore's operations on Tensors, as plain Python over `ge` operators."""

# Tensor and the functions behind its methods refer to each other, and Tensor must load first.
import msir.runtime.tensor  # noqa: F401
