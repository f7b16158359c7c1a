"""One workload of one implementation, in a process of its own that `turns.py` directs.

It saves its result and sends the time of its first call. Then, for each turn that it is given, it
runs for that long and sends the time of a call.
"""

import argparse
import importlib
import os
import statistics
import time
from multiprocessing.connection import Connection

import numpy as np
from workloads import prepare


def steady_state(run, seconds):
    """The median time of a call, over batches that are long enough for the clock."""
    samples, calls, end = [], 1, time.perf_counter() + seconds
    while time.perf_counter() < end or not samples:
        start = time.perf_counter()
        for _ in range(calls):
            run()
        elapsed = time.perf_counter() - start
        samples.append(elapsed / calls)
        calls *= 2 if elapsed < 1e-3 else 1
    return statistics.median(samples)


def move_to_core(turn):
    """A core can be slow for seconds, so all processes start a turn on one core, then unpin."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[turn % len(cores)]])
        os.sched_setaffinity(0, cores)


def as_array(result):
    return np.array(
        result.asnumpy() if hasattr(result, "asnumpy") else np.asarray(result), np.float64
    ).ravel()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module")
    parser.add_argument("workload")
    parser.add_argument("output")
    parser.add_argument("line", type=int, help="the file descriptor of a pipe")
    parser.add_argument("--variant")
    options = parser.parse_args()
    run = prepare(importlib.import_module(options.module), options.workload)
    start = time.perf_counter()
    run()
    first = time.perf_counter() - start
    # The second result of a training step also shows that the first updated the weights.
    np.save(options.output, as_array(run()))
    line = Connection(options.line)
    line.send(first)
    while True:
        seconds, turn = line.recv()
        move_to_core(turn)
        line.send(steady_state(run, seconds))


if __name__ == "__main__":
    main()
