"""Cells that hold others in order."""

from collections.abc import Iterator, Mapping
from typing import Any

from msir.nn.cell import Cell
from msir.runtime.graph import call

__all__ = ["CellList", "SequentialCell"]


class _Ordered(Cell):
    def __init__(self, cells: Any, auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self._names: tuple[str, ...] = ()
        for name, cell in cells.items() if isinstance(cells, Mapping) else enumerate(cells):
            self._add(str(name), cell)

    def _add(self, name: str, cell: Cell) -> None:
        if not isinstance(cell, Cell):
            raise TypeError(f"a {type(self).__name__} holds Cells, got {type(cell).__name__}")
        setattr(self, name, cell)
        self._names += (name,)

    def append(self, cell: Cell) -> None:
        self._add(str(len(self)), cell)

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Cell]:
        return (getattr(self, name) for name in self._names)

    def __getitem__(self, index: int) -> Any:
        return getattr(self, self._names[index])


class CellList(_Ordered):
    """A list whose Cells are registered, with their Parameters."""

    def __init__(self, args: Any = (), auto_prefix: bool = True) -> None:
        super().__init__(args, auto_prefix)


class SequentialCell(_Ordered):
    """Cells applied one after the other: given one by one, in a list, or in a dict by name."""

    def __init__(self, *args: Any) -> None:
        super().__init__(args[0] if len(args) == 1 and not isinstance(args[0], Cell) else args)

    def construct(self, input_data: Any) -> Any:
        for cell in self:
            input_data = call(cell, input_data)
        return input_data
