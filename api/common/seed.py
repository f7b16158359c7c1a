"""The seed of initial weights, random operators and shuffling."""

from msir.runtime.functions.random import get_seed, set_seed

__all__ = ["get_seed", "set_seed"]


def _get_graph_seed(op_seed: int | None, kernel_name: str) -> tuple[int, int]:
    """The two seeds for a random Primitive. Zeros name the stream that `set_seed` starts."""
    return (get_seed() or 0, op_seed) if op_seed else (0, 0)
