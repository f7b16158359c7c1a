"""What training code for several devices imports. There is one device."""

from typing import Any

from msir.common._names import submodule, unsupported

__all__ = [
    "Layout", "build_searched_strategy", "get_algo_parameters", "get_ckpt_path_with_strategy",
    "load_distributed_checkpoint", "merge_pipeline_strategys", "merge_sliced_parameter",
    "rank_list_for_transform", "reset_algo_parameters", "set_algo_parameters",
    "transform_checkpoint_by_rank", "transform_checkpoints", "unified_safetensors",
]  # fmt: skip

(
    Layout, build_searched_strategy, get_ckpt_path_with_strategy, load_distributed_checkpoint,
    merge_pipeline_strategys, merge_sliced_parameter, rank_list_for_transform,
    transform_checkpoint_by_rank, transform_checkpoints, unified_safetensors,
) = unsupported(
    """Layout build_searched_strategy get_ckpt_path_with_strategy load_distributed_checkpoint
    merge_pipeline_strategys merge_sliced_parameter rank_list_for_transform
    transform_checkpoint_by_rank transform_checkpoints unified_safetensors""",
    "Tensors and checkpoints are never divided between devices",
)  # fmt: skip

_SEARCH_DEFAULTS: dict[str, Any] = {
    "algo_approxi_epsilon": 0.1, "elementwise_op_strategy_follow": False, "enable_algo_approxi": False,
    "fully_use_devices": False, "tensor_slice_align_enable": False, "tensor_slice_align_size": 16,
}  # fmt: skip
_search: dict[str, Any] = {}


def set_algo_parameters(**kwargs: Any) -> None:
    """Record the settings of the search for a sharding. One device has only one sharding."""
    for key in kwargs:
        get_algo_parameters(key)
    _search.update(kwargs)


def get_algo_parameters(attr_key: str) -> Any:
    if attr_key not in _SEARCH_DEFAULTS:
        raise ValueError(f"the search for a sharding has no setting '{attr_key}'")
    return (_SEARCH_DEFAULTS | _search)[attr_key]


def reset_algo_parameters() -> None:
    _search.clear()


def __getattr__(name: str) -> Any:
    return submodule(__name__, name, __all__)
