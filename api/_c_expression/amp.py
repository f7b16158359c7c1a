"""The hooks by which MindSpore's dispatcher casts the inputs of each operator."""

from enum import Enum

from msir.common._names import unsupported

__all__ = ["AmpLevel", "create_amp_strategy"]

AmpLevel = Enum("AmpLevel", "AmpO0 AmpO1 AmpO2 AmpO3 AmpAuto", start=0)
(create_amp_strategy,) = unsupported("create_amp_strategy", "use amp.auto_mixed_precision")
