"""MindSpore's private readers of the parallel settings, which many training cells import."""

from functools import partial

from msir.context import ParallelMode, get_auto_parallel_context

_get_device_num = partial(get_auto_parallel_context, "device_num")
_get_enable_parallel_optimizer = partial(get_auto_parallel_context, "enable_parallel_optimizer")
_get_full_batch = partial(get_auto_parallel_context, "full_batch")
_get_global_rank = partial(get_auto_parallel_context, "global_rank")
_get_gradients_mean = partial(get_auto_parallel_context, "gradients_mean")
_get_parallel_mode = partial(get_auto_parallel_context, "parallel_mode")
_get_parameter_broadcast = partial(get_auto_parallel_context, "parameter_broadcast")
_get_pipeline_stages = partial(get_auto_parallel_context, "pipeline_stages")
_get_stage_device_num = _get_device_num


def _is_in_auto_parallel_mode() -> bool:
    return _get_parallel_mode() in (ParallelMode.SEMI_AUTO_PARALLEL, ParallelMode.AUTO_PARALLEL)


def _is_in_data_parallel_mode() -> bool:
    return bool(_get_parallel_mode() == ParallelMode.DATA_PARALLEL)


def _is_sharding_propagation() -> bool:
    return bool(
        get_auto_parallel_context("search_mode") == "sharding_propagation"
        or get_auto_parallel_context("sharding_propagation")
    )
