"""`--list-passes`: the first paragraph of each pass's docstring, and its options."""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

from msir.lowering.driver.passes import PASSES


def describe_passes() -> Iterator[str]:
    width = max(map(len, PASSES)) + 2
    for name, kind in PASSES.items():
        summary = inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0]
        yield f"{name:{width}}{' '.join(summary.split())}".rstrip()
        for field in dataclasses.fields(kind):
            yield f"{'':{width}}  {field.name}=<{_type_of(field)}>, {_remark_on(field)}"


def _type_of(option: dataclasses.Field[Any]) -> str:
    spelt = option.type if isinstance(option.type, str) else inspect.formatannotation(option.type)
    return spelt.removesuffix(" | None")


def _remark_on(option: dataclasses.Field[Any]) -> str:
    default = option.default
    if option.default_factory is not dataclasses.MISSING:
        default = option.default_factory()
    if default is dataclasses.MISSING:
        return "required"
    if default is None:
        return "optional"
    return f"default {str(default).lower() if isinstance(default, bool) else default}"
