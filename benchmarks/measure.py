"""Time one workload of one implementation, in a process of its own, and save what it gives."""

import argparse
import importlib
import statistics
import time

import numpy as np
from workloads import prepare


def steady_state(run, seconds):
    """The median time of a call, over batches that are long enough for the clock."""
    samples, calls, end = [], 1, time.perf_counter() + seconds
    while time.perf_counter() < end or (len(samples) < 3 and sum(samples) < 2):
        start = time.perf_counter()
        for _ in range(calls):
            run()
        elapsed = time.perf_counter() - start
        samples.append(elapsed / calls)
        calls *= 2 if elapsed < 1e-3 else 1
    return statistics.median(samples)


def as_array(result):
    return np.array(
        result.asnumpy() if hasattr(result, "asnumpy") else np.asarray(result), np.float64
    ).ravel()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module")
    parser.add_argument("workload")
    parser.add_argument("output")
    parser.add_argument("--variant")
    parser.add_argument("--seconds", type=float, default=1.0)
    options = parser.parse_args()
    run = prepare(importlib.import_module(options.module), options.workload)
    start = time.perf_counter()
    run()
    first = time.perf_counter() - start
    # The second result of a training step also shows that the first updated the weights.
    result = as_array(run())
    np.savez(options.output, first=first, result=result, steady=steady_state(run, options.seconds))


if __name__ == "__main__":
    main()
