"""A training step on one process and on two, each of one thread, beside PyTorch's DDP on gloo.

Each process has a batch of the same size, so two do twice the work of one. The jobs take turns.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from processes.sizes import WORKLOADS

FOLDER = Path(__file__).resolve().with_name("processes")
ONE_THREAD = {"MSIR_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def commands(count, peers):
    torchrun = [peers, "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={count}"]
    ms_run = [Path(sys.executable).with_name("ms-run"), "-n", str(count)]
    return {
        "msir": [*ms_run, FOLDER / "with_mindspore.py"],
        "PyTorch": [*torchrun, FOLDER / "with_torch.py"],
    }


def step_times(command):
    """The seconds of a step and the bytes of the gradients, for each workload."""
    done = subprocess.run(command, env=os.environ | ONE_THREAD, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    rows = map(str.split, done.stdout.splitlines())
    return {name: (float(seconds), int(size)) for name, seconds, size in rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python with PyTorch")
    parser.add_argument("--rounds", type=int, default=3, help="how often to run each job")
    options = parser.parse_args()
    jobs = {(name, n): job for n in (1, 2) for name, job in commands(n, options.peers).items()}
    rounds = [{key: step_times(job) for key, job in jobs.items()} for _ in range(options.rounds)]
    print("| A step, ms | Gradients, MB | msir, 1 | msir, 2 | PyTorch, 1 | PyTorch, 2 |", end="")
    print(f" Two over one | msir over PyTorch |\n|---|{'--:|' * 7}")
    for workload in WORKLOADS:
        times = {key: median(each[key][workload][0] for each in rounds) for key in sorted(jobs)}
        their_one, their_two, one, two = times.values()
        cells = [f"{rounds[0]['msir', 1][workload][1] / 1e6:.1f}"]
        cells += [f"{1e3 * each:.0f}" for each in (one, two, their_one, their_two)]
        cells += [f"{2 * one / two:.2f}", f"{their_two / two:.2f}"]
        print(f"| {workload} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
