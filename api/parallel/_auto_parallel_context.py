"""MindSpore's private object for the parallel settings, which many training cells import."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msir import context
from msir.dialects.diagnostics import unknown_name


class _AutoParallelContext:
    """`get_x()` and `set_x(value)` for each setting `x`."""

    def get_device_num_is_set(self) -> bool:
        return "device_num" in context._parallel

    def set_all_reduce_fusion_split_indices(self, indices: list[int], group: str = "") -> None:
        context.set_auto_parallel_context(all_reduce_fusion_config=indices)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        verb, _, key = name.partition("_")
        if verb not in ("get", "set") or key not in context._PARALLEL_DEFAULTS:
            raise unknown_name(
                "auto_parallel_context()",
                name,
                [f"get_{key}" for key in context._PARALLEL_DEFAULTS],
            )
        if verb == "get":
            return partial(context.get_auto_parallel_context, key)
        return lambda value: context.set_auto_parallel_context(**{key: value})


auto_parallel_context = _AutoParallelContext
