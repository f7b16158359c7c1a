"""Names for the keys of options."""

INPUT_SHAPE = "input_shape"
LOG_LEVEL = "log"
PRECISION_MODE = "ge.exec.precision_mode"
SOC_VERSION = "ge.socVersion"

__all__ = ["INPUT_SHAPE", "LOG_LEVEL", "PRECISION_MODE", "SOC_VERSION"]
