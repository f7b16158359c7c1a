"""The settings of the process."""

from typing import Any

from msir.runtime import backends
from msir.runtime.state import GRAPH_MODE, PYNATIVE_MODE, settings

__all__ = [
    "COMPATIBLE",
    "GRAPH_MODE",
    "LAX",
    "PYNATIVE_MODE",
    "STRICT",
    "get_context",
    "set_context",
    "set_device",
]

STRICT, COMPATIBLE, LAX = 0, 1, 2

# These concern a device, or tune MindSpore's own compiler, and change no result.
_WITHOUT_EFFECT = frozenset({
    "ascend_config", "check_bprop", "compile_cache_path", "deterministic", "device_id", "device_target",
    "enable_compile_cache", "enable_graph_kernel", "gpu_config", "graph_kernel_flags", "jit_config",
    "max_call_depth", "max_device_memory", "memory_optimize_level", "mempool_block_size",
    "pynative_synchronize", "runtime_num_threads", "variable_memory_max_size",
})  # fmt: skip
_noted: dict[str, Any] = {"device_target": "CPU", "device_id": 0, "save_graphs_path": "."}


def _is_strict(level: Any) -> bool:
    levels = {
        STRICT: True,
        "STRICT": True,
        COMPATIBLE: False,
        "COMPATIBLE": False,
        LAX: False,
        "LAX": False,
    }
    if level not in levels:
        raise ValueError(f"jit_syntax_level must be STRICT or LAX, got {level!r}")
    return levels[level]


def _backend(name: str | None) -> str | None:
    """None for MindSpore's own names, which leave the choice to the process."""
    if name not in (*backends.NAMES, None, "", "ms_backend", "GE"):
        raise ValueError(f"backend must be one of {', '.join(backends.NAMES)}, got {name!r}")
    return name if name in backends.NAMES else None


def set_context(**kwargs: Any) -> None:
    """Set `mode`, `jit_syntax_level`, `backend`, or `save_graphs` with `save_graphs_path`."""
    for unknown in (
        kwargs.keys()
        - _WITHOUT_EFFECT
        - {"mode", "jit_syntax_level", "backend", "save_graphs", "save_graphs_path"}
    ):
        raise ValueError(f"set_context has no setting '{unknown}'")
    if kwargs.get("mode", GRAPH_MODE) not in (GRAPH_MODE, PYNATIVE_MODE):
        raise ValueError(f"mode must be GRAPH_MODE or PYNATIVE_MODE, got {kwargs['mode']!r}")
    strict = (
        _is_strict(kwargs["jit_syntax_level"]) if "jit_syntax_level" in kwargs else settings.strict
    )
    settings.backend = _backend(kwargs.get("backend")) or settings.backend
    settings.mode, settings.strict = kwargs.get("mode", settings.mode), strict
    # Programs ask for the device in order to pick what it supports, and that is always the CPU.
    _noted.update(kwargs, device_target="CPU")
    if _noted.get("save_graphs"):
        settings.dump_directory = str(_noted["save_graphs_path"])
    elif "save_graphs" in kwargs:
        settings.dump_directory = None


def get_context(attr_key: str) -> Any:
    known = {
        "mode": settings.mode,
        "backend": settings.backend,
        "jit_syntax_level": STRICT if settings.strict else LAX,
    }
    if attr_key not in (*known, *_noted, *_WITHOUT_EFFECT, "save_graphs"):
        raise ValueError(f"get_context has no setting '{attr_key}'")
    return (_noted | known).get(attr_key, False)


def set_device(device_target: str, device_id: int | None = None) -> None:
    """Accepted for any of MindSpore's devices. Everything runs on the CPU."""
    if device_target not in ("CPU", "GPU", "Ascend"):
        raise ValueError(f"device_target must be CPU, GPU or Ascend, got {device_target!r}")
