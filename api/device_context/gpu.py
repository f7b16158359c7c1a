"""The settings of a GPU, which msir records and does not have."""

from functools import partial

from msir import hal
from msir.device_context._settings import setter

__all__ = [
    "conv_allow_tf32", "conv_dgrad_algo", "conv_fprop_algo", "conv_wgrad_algo", "device_count",
    "is_available", "matmul_allow_tf32",
]  # fmt: skip

is_available = partial(hal.is_available, "GPU")
device_count = partial(hal.device_count, "GPU")
conv_allow_tf32 = setter("gpu_config", "conv_allow_tf32")
conv_dgrad_algo = setter("gpu_config", "conv_dgrad_algo")
conv_fprop_algo = setter("gpu_config", "conv_fprop_algo")
conv_wgrad_algo = setter("gpu_config", "conv_wgrad_algo")
matmul_allow_tf32 = setter("gpu_config", "matmul_allow_tf32")
