"""Prints `loop` in MLIR's own dialects: `func`, `scf`, `memref`, `arith` and `math`."""

from msir.lowering.targets.upstream.module import to_upstream

__all__ = ["to_upstream"]
