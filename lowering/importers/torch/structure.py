"""The nesting of an exported program's inputs and outputs, which PyTorch calls a pytree."""

import json
from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple


class Structure(NamedTuple):
    """A leaf, or a container of this `kind`. A class that we cannot import becomes a dict."""

    kind: type | None
    keys: Sequence[Any] = ()
    children: Sequence["Structure"] = ()
    has_attributes: bool = False
    """Whether the program reached its items as attributes."""

    def paths(self, start: str) -> Iterator[str]:
        """Each leaf as a Python expression, such as `x['mask'][0]`."""
        if self.kind is None:
            yield start
        for key, child in zip(self.keys, self.children):
            yield from child.paths(f"{start}.{key}" if self.has_attributes else f"{start}[{key!r}]")

    def leaves(self, value: Any, name: str) -> Iterator[Any]:
        if self.kind is None:
            yield value
            return
        if isinstance(value, Mapping) and value.keys() == {*self.keys}:
            items = [value[key] for key in self.keys]
        elif (
            isinstance(value, list | tuple)
            and self.kind is not dict
            and len(value) == len(self.keys)
        ):
            items = [*value]
        elif self.has_attributes and all(hasattr(value, key) for key in self.keys):
            items = [getattr(value, key) for key in self.keys]
        else:
            wanted = f"the keys {[*self.keys]}" if self.kind is dict else f"{len(self.keys)} items"
            raise TypeError(f"the input '{name}' must have {wanted}")
        for key, child, item in zip(self.keys, self.children, items):
            yield from child.leaves(item, f"{name}[{key!r}]")

    def filled(self, supply: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(supply)
        items = [child.filled(supply) for child in self.children]
        if self.kind is dict:
            return dict(zip(self.keys, items))
        return self.kind(items) if self.kind in (list, tuple) else self.kind(*items)


def read_structure(text: str, fields: Mapping[str, Any]) -> Structure:
    """`fields` describes the named tuples."""
    return _structure(json.loads(text)[1], fields)


def _structure(spec: Mapping[str, Any], fields: Mapping[str, Any]) -> Structure:
    kind, children = spec["type"], [_structure(child, fields) for child in spec["children_spec"]]
    if kind is None:
        return Structure(None)
    if kind == "collections.namedtuple":
        names = fields[spec["context"]]["field_names"]
        return Structure(namedtuple("Record", names, rename=True), names, children, True)
    if (keys := _keys(spec["context"], len(children))) is not None:
        return Structure(dict, keys, children, "dict" not in kind.lower())
    return Structure(list if kind == "builtins.list" else tuple, range(len(children)), children)


def _keys(context: Any, count: int) -> list[Any] | None:
    """A class chooses its own context. That of a mapping or a dataclass lists its keys."""
    try:
        context = json.loads(context) if isinstance(context, str) else context
    except ValueError:
        return None
    match context:
        case {"dict_context": [*keys]} | [[*keys], [*_]] | [*keys] if len(keys) == count:
            return keys if all(isinstance(key, str | int) for key in keys) else None
    return None
