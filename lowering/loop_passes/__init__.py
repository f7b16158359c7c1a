"""Passes from `loop` to `loop`, which change how fast a program runs and nothing else."""
