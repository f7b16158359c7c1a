"""msir offers MindSpore's names, and compiles the programs that use them for any CPU.

Names load on first use, so that importing one layer does not import those above it.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from msir.runtime import binding as _binding

if TYPE_CHECKING:
    from msir.common import *
    from msir.common.generator import *
    from msir.common.tensor import *
    from msir.context import *
    from msir.hal.runtime import *
    from msir.nn._quantization import quantize as quantize
    from msir.ops import constexpr as constexpr
    from msir.ops import is_tensor as is_tensor
    from msir.parallel import *
    from msir.train import *

__version__ = "0.1.0"

_binding.providers += ["msir.runtime.operators", "msir.ops", "msir.lowering.driver.eager"]

_SUBMODULES = {
    module.name: module.name for module in iter_modules(__path__) if not module.name.startswith("_")
}
# An editable install keeps these four outside the folder of this package.
_SUBMODULES |= {name: name for name in ("dialects", "lowering", "runtime", "tools")}
_SUBMODULES["dtype"] = "common.dtype"
_EXPORTERS = (
    "context",
    "common",
    "common.generator",
    "common.tensor",
    "hal.runtime",
    "parallel",
    "train",
)
"""The submodules whose public names are also this module's, the lightest first."""
_BORROWED = {
    "Profiler": "profiler",
    "_no_grad": "common._grad_mode",
    "constexpr": "ops",
    "is_tensor": "ops",
    "quantize": "nn._quantization",
    "get_level": "log",
    "get_log_config": "log",
    "run_check": "common._checking",
}


def _load(submodule: str) -> Any:
    return import_module(f"{__name__}.{submodule}")


def __getattr__(name: str) -> Any:
    exporters = map(_load, _EXPORTERS)
    if name == "__all__":
        return sorted(
            {
                # `from msir import *` must need no optional package, and hide none.
                *(_SUBMODULES.keys() - {"onnx", "tensorflow", "torch"}),
                *_BORROWED,
                *(public for module in exporters for public in module.__all__),
            }
        )
    if name in _SUBMODULES:
        value = _load(_SUBMODULES[name])
    elif name in _BORROWED:
        value = getattr(_load(_BORROWED[name]), name)
    elif name.startswith("_"):
        raise AttributeError(f"module 'msir' has no attribute '{name}'")
    elif module := next((module for module in exporters if name in module.__all__), None):
        value = getattr(module, name)
    else:
        raise _load("dialects.diagnostics").unknown_name("msir", name, __dir__())
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
