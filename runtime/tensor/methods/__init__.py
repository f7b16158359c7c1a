"""The declarations of Tensor's methods, as one mixin for each family.

A declaration gives the signature and calls its entry in `msir.runtime.binding.implementations`.
The mixins are generic in the class that their methods return, because Tensor inherits from them.
A method that stands for a function names its first parameter as that function does, instead of
`self`, since released programs may call `Tensor.cos(input=x)`.
"""

from collections.abc import Sequence
from typing import TypeVar

TensorT = TypeVar("TensorT")

Axis = int | Sequence[int] | None
