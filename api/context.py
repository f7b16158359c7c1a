"""The settings of the process."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

from msir.dialects.diagnostics import refusal
from msir.lowering.driver import backends, placement
from msir.runtime.compat import FEATURES
from msir.runtime.distributed.launch import described_job, process_count
from msir.runtime.distributed.world import group_rank
from msir.runtime.settings import GRAPH_MODE, PYNATIVE_MODE, settings

__all__ = [
    "COMPATIBLE", "GRAPH_MODE", "LAX", "PYNATIVE_MODE", "ParallelMode", "STRICT",
    "get_auto_parallel_context", "get_context", "get_current_device", "get_jit_config",
    "get_ps_context", "reset_auto_parallel_context", "reset_ps_context",
    "set_auto_parallel_context", "set_context", "set_deterministic", "set_device", "set_ps_context",
    "set_recursion_limit",
]  # fmt: skip

STRICT, COMPATIBLE, LAX = 0, 1, 2

_WITH_EFFECT = frozenset(
    {
        "mode",
        "deterministic",
        "jit_syntax_level",
        "backend",
        "compat",
        "passes",
        "save_graphs",
        "save_graphs_path",
    }
)
# These concern a device, or tune MindSpore's own compiler, and change no result.
_WITHOUT_EFFECT: dict[str, Any] = {
    "aoe_config": {}, "aoe_tune_mode": "", "ascend_config": {}, "auto_tune_mode": "NO_TUNE",
    "check_bprop": False, "compile_cache_path": "", "debug_level": 0,
    "device_id": 0, "device_target": "CPU", "disable_format_transform": False,
    "enable_auto_mixed_precision": False, "enable_compile_cache": False, "enable_graph_kernel": False,
    "enable_ge": False, "enable_profiling": False, "enable_reduce_precision": False, "enable_sparse": False,
    "env_config_path": "", "exec_order": "", "gpu_config": {}, "graph_kernel_flags": "",
    "inter_op_parallel_num": 0, "jit_config": {}, "max_call_depth": 1000, "max_device_memory": 1024.0,
    "memory_offload": False, "memory_optimize_level": 0, "mempool_block_size": 1.0, "op_timeout": 0,
    "print_file_path": "", "profiling_options": "", "pynative_synchronize": False,
    "reserve_class_name_in_scope": True, "runtime_num_threads": 0, "support_binary": False,
    "variable_memory_max_size": "0",
}  # fmt: skip
_noted: dict[str, Any] = {"save_graphs": False, "save_graphs_path": "."}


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
    "search_mode": "recursive_programming", "auto_parallel_search_mode": "recursive_programming",
    "auto_pipeline": False, "force_fp32_communication": False, "grad_accumulation_step": 1,
    "group_ckpt_save_file": "", "parallel_optimizer_config": {}, "pipeline_config": {},
    "pipeline_result_broadcast": False, "sharding_propagation": False, "strategy_ckpt_config": {},
    "strategy_ckpt_load_file": "", "strategy_ckpt_save_file": "",
}  # fmt: skip
_FROM_THE_JOB: dict[str, Callable[[], int]] = {
    "device_num": process_count,
    "global_rank": group_rank,
}
_MODES_OF_A_JOB = (ParallelMode.STAND_ALONE, ParallelMode.DATA_PARALLEL)
_ONLY_AT_THEIR_DEFAULTS = ("auto_pipeline", "dataset_strategy", "full_batch")
_parallel: dict[str, Any] = {}


def set_auto_parallel_context(**kwargs: Any) -> None:
    """Record the parallel settings. Several processes can only be data-parallel."""
    fixed = _PARALLEL_DEFAULTS | {key: read() for key, read in _FROM_THE_JOB.items()}
    for key, value in kwargs.items():
        get_auto_parallel_context(key)
        if key in _FROM_THE_JOB and value != fixed[key]:
            message = f"{key} is {value}, but in this job of {described_job()} it is {fixed[key]}"
            error = NotImplementedError(message)
            raise refusal(error, "start several processes with ms-run -n, or mpiexec")
        is_refused = key in ("grad_accumulation_step", "pipeline_stages") or (
            process_count() > 1 and key in _ONLY_AT_THEIR_DEFAULTS
        )
        if is_refused and value != fixed[key]:
            raise NotImplementedError(f"msir has only data parallelism, but {key} is {value}")
        if key == "parallel_mode" and value not in ParallelMode.MODE_LIST:
            raise ValueError(f"there is no parallel_mode {value!r}")
        if key == "parallel_mode" and process_count() > 1 and value not in _MODES_OF_A_JOB:
            error = NotImplementedError(f"the parallel_mode {value!r} is not supported")
            raise refusal(error, "use 'data_parallel'")
    _parallel.update(kwargs)


def get_auto_parallel_context(attr_key: str) -> Any:
    if attr_key not in _PARALLEL_DEFAULTS:
        raise ValueError(f"the parallel context has no setting '{attr_key}'")
    if attr_key in _FROM_THE_JOB:
        return _FROM_THE_JOB[attr_key]()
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
    """Set `mode`, `jit_syntax_level`, `backend`, `compat`, `deterministic`, `passes`, or `save_graphs`."""
    if unknown := kwargs.keys() - _WITH_EFFECT - _WITHOUT_EFFECT.keys():
        raise ValueError(f"set_context has no setting '{min(unknown)}'")
    if kwargs.get("mode", GRAPH_MODE) not in (GRAPH_MODE, PYNATIVE_MODE):
        raise ValueError(f"mode must be GRAPH_MODE or PYNATIVE_MODE, got {kwargs['mode']!r}")
    if kwargs.get("compat", settings.compat) not in tuple(FEATURES):
        raise ValueError(f"compat must be 'msir' or 'mindspore', got {kwargs['compat']!r}")
    if kwargs.get("deterministic", "OFF") not in ("ON", "OFF"):
        raise ValueError(f"deterministic must be 'ON' or 'OFF', got {kwargs['deterministic']!r}")
    strict = (
        _is_strict(kwargs["jit_syntax_level"]) if "jit_syntax_level" in kwargs else settings.strict
    )
    placed = placement.placed_from(kwargs.pop("passes", settings.passes))
    settings.backend = _backend(kwargs.get("backend")) or settings.backend
    settings.mode, settings.strict = kwargs.get("mode", settings.mode), strict
    settings.compat, settings.passes = kwargs.get("compat", settings.compat), placed
    if "deterministic" in kwargs:
        settings.deterministic = kwargs["deterministic"] == "ON"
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
        "passes": list(settings.passes),
        "deterministic": "ON" if settings.deterministic else "OFF",
        "jit_syntax_level": STRICT if settings.strict else LAX,
    }
    known = _WITHOUT_EFFECT | _noted | known
    if attr_key not in known:
        raise ValueError(f"get_context has no setting '{attr_key}'")
    return copy(known[attr_key])


def _get_mode() -> int:
    return settings.mode


def get_jit_config() -> dict[str, Any]:
    return dict(get_context("jit_config"))


def set_recursion_limit(recursion_limit: int = 1000) -> None:
    """Record `max_call_depth`, which limits only MindSpore's own compiler."""
    if not isinstance(recursion_limit, int) or recursion_limit < 1:
        raise ValueError(f"recursion_limit must be a positive int, got {recursion_limit!r}")
    set_context(max_call_depth=recursion_limit)


def set_deterministic(deterministic: bool) -> None:
    """Have an eager operator choose its kernel by its sizes alone, and not by how often it has run.

    Equal operands then give equal bits throughout a run. A whole run is repeatable either way.
    """
    set_context(deterministic="ON" if deterministic else "OFF")


class Device(NamedTuple):
    device_target: str
    device_id: int


def _checked_device(device_target: str) -> str:
    if device_target not in ("CPU", "GPU", "Ascend"):
        raise ValueError(f"device_target must be CPU, GPU or Ascend, got {device_target!r}")
    return device_target


def set_device(device_target: str, device_id: int | None = None) -> None:
    """Accepted for any of MindSpore's devices. Everything runs on the CPU."""
    set_context(device_target=_checked_device(device_target), device_id=device_id or 0)


def get_current_device() -> Device:
    return Device(get_context("device_target"), get_context("device_id"))


def set_ps_context(**kwargs: Any) -> None:
    """Accepted as long as it leaves the parameter server off."""
    if kwargs.get("enable_ps"):
        raise NotImplementedError("msir runs as one process, so it has no parameter server")


def get_ps_context(attr_key: str) -> bool:
    if attr_key not in ("enable_ps", "enable_ssl"):
        raise ValueError(f"msir has no parameter server, and so no setting '{attr_key}'")
    return False


def reset_ps_context() -> None:
    """The parameter server is always off."""
