"""One workload of one implementation, in a process of its own that `turns.py` directs.

It saves its result and sends the time of its first call. Then, for each turn that it is given, it
runs for that long and sends the time of a call. A workload that is a list of functions gives them
the turns in rotation.
"""

import argparse
import gc
import importlib
import os
import statistics
import sys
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


def native_code():
    """How many models msir has compiled, and the bytes that their packed weights take."""
    if "msir.runtime.execution.native" not in sys.modules:
        return {}
    from msir.runtime.execution.native import NativeModel
    from msir.runtime.execution.packs import packed_bytes

    models = sum(type(value) is NativeModel for value in gc.get_objects())
    return {"compilations": models, "packed": packed_bytes()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module")
    parser.add_argument("workload")
    parser.add_argument("output")
    parser.add_argument("line", type=int, help="the file descriptor of a pipe")
    parser.add_argument("--variant")
    options = parser.parse_args()
    start = time.perf_counter()
    made = prepare(importlib.import_module(options.module), options.workload)
    runs, loaded = made if isinstance(made, list) else [made], time.perf_counter()
    for run in runs:
        run()
    figures = {"first": time.perf_counter() - loaded}
    # The second result of a training step also shows that the first updated the weights.
    np.save(options.output, np.concatenate([as_array(run()) for run in runs]))
    if isinstance(made, list):
        figures |= {"loading": loaded - start, "parts": len(runs), **native_code()}
    line = Connection(options.line)
    line.send(figures)
    while True:
        seconds, turn = line.recv()
        # In its next round, a part starts on the other core.
        move_to_core(turn % len(runs) + turn // len(runs))
        line.send(steady_state(runs[turn % len(runs)], seconds))


if __name__ == "__main__":
    main()
