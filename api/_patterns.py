"""Compiling once the methods from `dataclasses` that differ only in the names of their fields."""

import re
from collections.abc import Callable
from functools import cache, partial
from types import CodeType
from typing import Any

_FIELD = re.compile(r"""([.']|"\(|\}, )(?!__)(\w+)""")
"""An attribute, a quoted name, or a label in a `repr`: the compiler only stores these."""
_PLACEHOLDER = re.compile(r"_\d+_")


def pattern_compiler() -> Callable[[str], CodeType]:
    as_written = cache(partial(compile, filename="<string>", mode="exec", dont_inherit=True))

    @cache
    def compiled(text: str) -> Any:
        # In `__init__` the fields are variables too.
        if "__init__" in text or _PLACEHOLDER.search(text):
            return as_written(text)
        parts = _FIELD.split(text)
        placeholders = {field: f"_{n}_" for n, field in enumerate(dict.fromkeys(parts[2::3]))}
        parts[2::3] = map(placeholders.__getitem__, parts[2::3])
        return _renamed(as_written("".join(parts)), dict(zip(placeholders.values(), placeholders)))

    return compiled


def _renamed(constant: Any, fields: dict[str, str]) -> Any:
    if isinstance(constant, str):
        return _PLACEHOLDER.sub(lambda found: fields[found[0]], constant)
    if isinstance(constant, (tuple, frozenset)):
        return type(constant)([_renamed(item, fields) for item in constant])
    if isinstance(constant, CodeType):
        names = tuple(map(fields.get, constant.co_names, constant.co_names))
        return constant.replace(co_names=names, co_consts=_renamed(constant.co_consts, fields))
    return constant
