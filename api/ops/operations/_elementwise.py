"""Elementwise Primitives."""

from msir.runtime.cell import Primitive
from msir.runtime.functions import arithmetic

__all__ = ["Add", "Mul"]


class Add(Primitive):
    __call__ = staticmethod(arithmetic.add)


class Mul(Primitive):
    __call__ = staticmethod(arithmetic.mul)
