"""What `--list-passes` prints."""

import dataclasses
import inspect
from collections.abc import Iterator

from msir.lowering.passes import PASSES


def describe_passes() -> Iterator[str]:
    width = max(map(len, PASSES)) + 2
    for name, kind in PASSES.items():
        summary = inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0]
        yield f"{name:{width}}{' '.join(summary.split())}".rstrip()
        for field in dataclasses.fields(kind):
            type = (
                field.type if isinstance(field.type, str) else inspect.formatannotation(field.type)
            )
            default = (
                field.default
                if field.default_factory is dataclasses.MISSING
                else field.default_factory()
            )
            spelt = str(default).lower() if isinstance(default, bool) else default
            remark = (
                "required"
                if default is dataclasses.MISSING
                else "optional"
                if default is None
                else f"default {spelt}"
            )
            yield f"{'':{width}}  {field.name}=<{type.removesuffix(' | None')}>, {remark}"
