"""Tensors, the rules of operators, and the execution of compiled code."""
