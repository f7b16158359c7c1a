"""Cells that hold others."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count, islice
from typing import Any, Self

from msir.nn.cell import Cell
from msir.runtime.tensor.graph import call

__all__ = ["CellDict", "CellList", "SequentialCell"]


class _Container(Cell):
    _names: tuple[str, ...] = ()

    def _prefix(self) -> str:
        """What a new Cell's Parameters get before their paths.

        It is read off the names in the first two children that have Parameters, as the part before
        their keys. With one such child that can be more than this container's own path, but
        MindSpore's checkpoints have such names.
        """
        named = (
            (key, parameter.name.split("."))
            for key in self._names
            for parameter in islice(getattr(self, key).get_parameters(), 1)
        )
        samples = list(islice(named, 2))
        places = [{n for n, part in enumerate(parts) if part == key} for key, parts in samples]
        if not places or not places[0]:
            return ""
        shared = places[0] & places[1] if len(places) == 2 else set()
        end = min(shared) if shared else max(places[0])
        return "".join(f"{part}." for part in samples[0][1][:end])

    def _put(self, name: str, cell: Cell, prefix: str | None = None) -> None:
        if not isinstance(cell, Cell):
            raise TypeError(f"a {self.cls_name} holds Cells, got {type(cell).__name__}")
        prefix = self._prefix() if prefix is None else prefix
        self.insert_child_to_cell(name, cell)
        if self._auto_prefix:
            cell.update_parameters_name(f"{prefix}{name}.")
        if name not in self._names:
            self._names += (name,)

    def _refill(self, named: Iterable[tuple[str, Cell]]) -> None:
        named, prefix = list(named), self._prefix()
        for name in self._names:
            delattr(self, name)
        self._names = ()
        for name, cell in named:
            self._put(name, cell, prefix)

    def _items(self) -> list[tuple[str, Cell]]:
        return [(name, getattr(self, name)) for name in self._names]

    def __len__(self) -> int:
        return len(self._names)


def _numbered(cells: Iterable[Cell]) -> list[tuple[str, Cell]]:
    return [(str(position), cell) for position, cell in enumerate(cells)]


class _Sequence(_Container):
    def append(self, cell: Cell) -> None:
        numbers = map(str, count(len(self)))
        self._put(next(name for name in numbers if name not in self._names), cell)

    def __iter__(self) -> Iterator[Cell]:
        return (getattr(self, name) for name in self._names)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._part(self._items()[index])
        return getattr(self, self._name_at(index))

    def __setitem__(self, index: int, cell: Cell) -> None:
        self._put(self._name_at(index), cell)

    def __delitem__(self, index: int | slice) -> None:
        kept = self._items()
        del kept[index]
        is_numbered = all(name.isdigit() for name in self._names)
        self._refill(_numbered(cell for _, cell in kept) if is_numbered else kept)

    def _name_at(self, index: int) -> str:
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for a {self.cls_name} of {len(self)}")
        return self._names[index]

    def _part(self, named: list[tuple[str, Cell]]) -> "_Sequence":
        """A view of some of the Cells, whose Parameters keep their names."""
        part = SequentialCell() if isinstance(self, SequentialCell) else CellList()
        part._auto_prefix, part.training = False, self.training
        part._refill(_numbered(cell for _, cell in named))
        return part


class CellList(_Sequence):
    """A list whose Cells are registered, with their Parameters."""

    def __init__(self, args: Iterable[Cell] | None = None, auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self._refill(_numbered(() if args is None else args))

    def extend(self, cells: Iterable[Cell]) -> Self:
        prefix = self._prefix()
        for cell in list(cells):
            self._put(str(len(self)), cell, prefix)
        return self

    __iadd__ = extend

    def insert(self, index: int, cell: Cell) -> None:
        cells = list(self)
        cells.insert(index, cell)
        self._refill(_numbered(cells))

    def _mapped_functions(self) -> list[Cell]:
        """`vmap` applies the nth Cell to the nth item."""
        return list(self)


class SequentialCell(_Sequence):
    """Cells applied one after the other: given one by one, in a list, or in a dict by name."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        cells = args[0] if len(args) == 1 and not isinstance(args[0], Cell) else args
        self._refill(cells.items() if isinstance(cells, Mapping) else _numbered(cells))

    @property
    def cell_list(self) -> list[Cell]:
        return list(self)

    @cell_list.setter
    def cell_list(self, cells: Iterable[Cell]) -> None:
        """Programs set this after `insert_child_to_cell`, to make the new child run."""
        names = {id(child): name for name, child in self._cells.items()}
        self._names = tuple(names[id(cell)] for cell in cells)

    def construct(self, input_data: Any) -> Any:
        for cell in self:
            input_data = call(cell, input_data)
        return input_data


class CellDict(_Container):
    """A dict whose Cells are registered, with their Parameters."""

    def __init__(self, args: Any = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.update(args)

    def update(self, cells: Any) -> None:
        prefix = self._prefix()
        for name, cell in cells.items() if isinstance(cells, Mapping | CellDict) else cells:
            self._put(name, cell, prefix)

    def __getitem__(self, key: str) -> Cell:
        return dict(self._items())[key]

    def __setitem__(self, key: str, cell: Cell) -> None:
        self._put(key, cell)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __contains__(self, key: str) -> bool:
        return key in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def pop(self, key: str) -> Cell:
        kept = dict(self._items())
        cell = kept.pop(key)
        self._refill(kept.items())
        return cell

    def clear(self) -> None:
        self._refill(())

    def keys(self) -> list[str]:
        return list(self._names)

    def values(self) -> list[Cell]:
        return [cell for _, cell in self._items()]

    def items(self) -> list[tuple[str, Cell]]:
        return self._items()
