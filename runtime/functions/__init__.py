"""MindSpore's operations on Tensors, as plain Python over `ge` operators."""
