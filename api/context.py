"""The settings of the process."""

from typing import Any

from msir.lowering.driver import backends
from msir.runtime.compat import FEATURES
from msir.runtime.settings import GRAPH_MODE, PYNATIVE_MODE, settings

__all__ = [
    "COMPATIBLE",
    "GRAPH_MODE",
    "LAX",
    "PYNATIVE_MODE",
    "STRICT",
    "ParallelMode",
    "get_auto_parallel_context",
    "get_context",
    "reset_auto_parallel_context",
    "set_auto_parallel_context",
    "set_context",
    "set_device",
]

STRICT, COMPATIBLE, LAX = 0, 1, 2

_WITH_EFFECT = frozenset(
    {"mode", "jit_syntax_level", "backend", "compat", "save_graphs", "save_graphs_path"}
)
# These concern a device, or tune MindSpore's own compiler, and change no result.
_WITHOUT_EFFECT = frozenset({
    "ascend_config", "check_bprop", "compile_cache_path", "deterministic", "device_id", "device_target",
    "enable_compile_cache", "enable_graph_kernel", "gpu_config", "graph_kernel_flags", "jit_config",
    "max_call_depth", "max_device_memory", "memory_optimize_level", "mempool_block_size",
    "pynative_synchronize", "runtime_num_threads", "variable_memory_max_size", "debug_level",
    "disable_format_transform", "enable_reduce_precision", "exec_order", "inter_op_parallel_num",
    "memory_offload", "op_timeout", "reserve_class_name_in_scope",
})  # fmt: skip
_noted: dict[str, Any] = {"device_target": "CPU", "device_id": 0, "save_graphs_path": "."}


class ParallelMode:
    STAND_ALONE = "stand_alone"
    DATA_PARALLEL = "data_parallel"
    HYBRID_PARALLEL = "hybrid_parallel"
    SEMI_AUTO_PARALLEL = "semi_auto_parallel"
    AUTO_PARALLEL = "auto_parallel"
    MODE_LIST = (STAND_ALONE, DATA_PARALLEL, HYBRID_PARALLEL, SEMI_AUTO_PARALLEL, AUTO_PARALLEL)


# On one device, every parallel mode gives the same results.
_PARALLEL_DEFAULTS: dict[str, Any] = {
    "all_reduce_fusion_config": [], "comm_fusion": {}, "dataset_strategy": "data_parallel", "device_num": 1,
    "enable_alltoall": False, "enable_parallel_optimizer": False, "full_batch": False, "global_rank": 0,
    "gradient_fp32_sync": True, "gradients_mean": False, "loss_repeated_mean": True,
    "parallel_mode": ParallelMode.STAND_ALONE, "parameter_broadcast": False, "pipeline_stages": 1,
    "search_mode": "recursive_programming",
}  # fmt: skip
_parallel: dict[str, Any] = {}


def set_auto_parallel_context(**kwargs: Any) -> None:
    """Record the parallel settings. More than one device is an error."""
    for key, value in kwargs.items():
        get_auto_parallel_context(key)
        if (
            key in ("device_num", "global_rank", "pipeline_stages")
            and value != _PARALLEL_DEFAULTS[key]
        ):
            raise NotImplementedError(f"msir runs as one process, but {key} is {value}")
        if key == "parallel_mode" and value not in ParallelMode.MODE_LIST:
            raise ValueError(f"there is no parallel_mode {value!r}")
    _parallel.update(kwargs)


def get_auto_parallel_context(attr_key: str) -> Any:
    if attr_key not in _PARALLEL_DEFAULTS:
        raise ValueError(f"the parallel context has no setting '{attr_key}'")
    return (_PARALLEL_DEFAULTS | _parallel)[attr_key]


def reset_auto_parallel_context() -> None:
    _parallel.clear()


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
    """Returns None for MindSpore's back end names, which select the process's default."""
    return None if not name or name in ("ms_backend", "GE") else backends.checked(name)


def set_context(**kwargs: Any) -> None:
    """Set `mode`, `jit_syntax_level`, `backend`, `compat`, or `save_graphs` with `save_graphs_path`."""
    if unknown := kwargs.keys() - _WITH_EFFECT - _WITHOUT_EFFECT:
        raise ValueError(f"set_context has no setting '{min(unknown)}'")
    if kwargs.get("mode", GRAPH_MODE) not in (GRAPH_MODE, PYNATIVE_MODE):
        raise ValueError(f"mode must be GRAPH_MODE or PYNATIVE_MODE, got {kwargs['mode']!r}")
    if kwargs.get("compat", settings.compat) not in tuple(FEATURES):
        raise ValueError(f"compat must be 'msir' or 'mindspore', got {kwargs['compat']!r}")
    strict = (
        _is_strict(kwargs["jit_syntax_level"]) if "jit_syntax_level" in kwargs else settings.strict
    )
    settings.backend = _backend(kwargs.get("backend")) or settings.backend
    settings.mode, settings.strict = kwargs.get("mode", settings.mode), strict
    settings.compat = kwargs.get("compat", settings.compat)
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
        "compat": settings.compat,
        "jit_syntax_level": STRICT if settings.strict else LAX,
    }
    if attr_key not in (*known, *_noted, *_WITHOUT_EFFECT, "save_graphs"):
        raise ValueError(f"get_context has no setting '{attr_key}'")
    return (_noted | known).get(attr_key, False)


def set_device(device_target: str, device_id: int | None = None) -> None:
    """Accepted for any of MindSpore's devices. Everything runs on the CPU."""
    if device_target not in ("CPU", "GPU", "Ascend"):
        raise ValueError(f"device_target must be CPU, GPU or Ascend, got {device_target!r}")
