"""Names for the keys of options."""

INPUT_FP16_NODES = "ge.INPUT_NODES_SET_FP16"
INPUT_SHAPE = "input_shape"
LOG_LEVEL = "log"
OUT_NODES = "ge.outputNodeName"
PRECISION_MODE = "ge.exec.precision_mode"
SOC_VERSION = "ge.socVersion"

__all__ = [
    "INPUT_FP16_NODES",
    "INPUT_SHAPE",
    "LOG_LEVEL",
    "OUT_NODES",
    "PRECISION_MODE",
    "SOC_VERSION",
]
