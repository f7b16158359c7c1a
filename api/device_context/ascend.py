"""The settings of an Ascend, which msir records and does not have."""

from functools import partial

from msir import hal
from msir.device_context._settings import setter

__all__ = [
    "conv_allow_hf32", "device_count", "execute_timeout", "is_available", "matmul_allow_hf32",
    "op_compile", "op_precision_mode", "precision_mode",
]  # fmt: skip

is_available = partial(hal.is_available, "Ascend")
device_count = partial(hal.device_count, "Ascend")
conv_allow_hf32 = setter("ascend_config", "conv_allow_hf32")
execute_timeout = setter("ascend_config", "op_timeout")
matmul_allow_hf32 = setter("ascend_config", "matmul_allow_hf32")
op_compile = setter("ascend_config", "jit_compile")
op_precision_mode = setter("ascend_config", "op_precision_mode")
precision_mode = setter("ascend_config", "precision_mode")
