"""Streams of random numbers, and the functions that control the default one."""

from msir.runtime.functions.random import Generator, default_generator

__all__ = [
    "Generator", "default_generator", "get_rng_state", "initial_seed", "manual_seed", "seed",
    "set_rng_state",
]  # fmt: skip

get_rng_state = default_generator.get_state
set_rng_state = default_generator.set_state
initial_seed = default_generator.initial_seed
manual_seed = default_generator.manual_seed
seed = default_generator.seed
