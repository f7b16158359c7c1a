"""How each `ge` operator is spelt in MindIR. One that has no writer is decomposed first."""

from msir.lowering.exporters.mindir.writers import arithmetic, layers, movement
from msir.lowering.exporters.mindir.writers.table import WRITERS, compute_dtype

__all__ = ["WRITERS", "arithmetic", "compute_dtype", "layers", "movement"]
