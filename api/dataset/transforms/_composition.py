"""Transforms that apply other transforms."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from msir.dataset._randomness import generator
from msir.dataset.transforms._base import Transform, check_probability

__all__ = ["Compose", "RandomApply", "RandomChoice", "RandomOrder"]


def chain(transforms: Iterable[Callable[..., Any]], values: tuple[Any, ...]) -> Any:
    """Pass columns through the transforms in turn. A tuple stands for several columns."""
    for transform in transforms:
        result = transform(*values)
        values = result if isinstance(result, tuple) else (result,)
    return values[0] if len(values) == 1 else values


@dataclass(eq=False)
class Compound(Transform):
    transforms: Sequence[Callable[..., Any]]

    def __post_init__(self) -> None:
        if not isinstance(self.transforms, Sequence) or not all(map(callable, self.transforms)):
            raise TypeError(f"transforms must be a list of callables, got {self.transforms!r}")


class Compose(Compound):
    def __call__(self, *values: Any) -> Any:
        return chain(self.transforms, values)


@dataclass(eq=False)
class RandomApply(Compound):
    """Applies all the transforms with probability `prob`, and otherwise none."""

    prob: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_probability("prob", self.prob)

    def __call__(self, *values: Any) -> Any:
        return chain(self.transforms if generator().random() < self.prob else [], values)


class RandomChoice(Compound):
    def __call__(self, *values: Any) -> Any:
        return chain([self.transforms[int(generator().integers(len(self.transforms)))]], values)


class RandomOrder(Compound):
    def __call__(self, *values: Any) -> Any:
        order = generator().permutation(len(self.transforms))
        return chain([self.transforms[index] for index in order], values)
