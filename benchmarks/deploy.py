"""MiniLM from `ms-compile`, beside the JIT and ONNX Runtime.

The C program of `examples/deploy` gives its first answer in a fresh process, with its files in the
page cache. ONNX Runtime does so from Python, so it is also shown without Python's imports.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
from run import MEASURE, measure_in_rounds, print_table
from suites.serving import WORKLOADS

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "deploy" / "embed.c"
LENGTHS = (16, 1, 2, 77, 512)

ONNX_RUNTIME = """
import sys, time, numpy as np, onnxruntime
start = time.perf_counter()
session = onnxruntime.InferenceSession(sys.argv[1])
for line in sys.stdin:
    ids = np.array([line.split()], np.int64)
    inputs = dict(input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0)
    total = session.run(None, inputs)[0][0].sum(0)
    print(*total / np.linalg.norm(total), flush=True)
    print(time.perf_counter() - start, file=sys.stderr)
"""


def build(folder):
    compiler = Path(sys.executable).with_name("ms-compile")
    subprocess.run([compiler, "minilm.onnx", "-o", "minilm"], cwd=folder, check=True)
    command = ["cc", "-O2", "-I.", EXAMPLE, "minilm.o", "-lm", "-lpthread", "-o", "embed"]
    subprocess.run(command, cwd=folder, check=True)


def first_answer(command, line):
    """The seconds until it comes, the process's peak memory in MB, and its standard error."""
    start = time.perf_counter()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        print(line, file=process.stdin, flush=True)
        process.stdout.readline()
        seconds = time.perf_counter() - start
        status = Path(f"/proc/{process.pid}/status").read_text()
        errors = process.communicate()[1]
    return seconds, int(status.partition("VmHWM:")[2].split()[0]) / 1024, errors


def start_up(programs, lines):
    answers = [
        subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, check=True)
        for command in programs.values()
    ]
    ours, theirs = (np.loadtxt(done.stdout.splitlines()) for done in answers)
    print(f"At the lengths {LENGTHS}, embeddings differ by {np.abs(ours - theirs).max():.1g}.")
    rounds = [[first_answer(command, lines[0]) for command in programs.values()] for _ in range(7)]
    print("\n| First answer | Time, ms | Peak memory, MB |\n|---|--:|--:|")
    for name, runs in zip(programs, zip(*rounds)):
        seconds, peaks, _ = zip(*runs)
        print(f"| {name} | {1e3 * median(seconds):.0f} | {median(peaks):.0f} |")
    loading = median(float(errors.split()[-1]) for _, (_, _, errors) in rounds)
    print(f"| ONNX Runtime, once it is imported | {1e3 * loading:.0f} | |")


def steady_state(options):
    module = "suites.serving.with_onnx"
    contestants = {
        "JIT": [sys.executable, MEASURE, module],
        "Shipped": [sys.executable, MEASURE, "--variant", "shipped", module],
    }
    names = [name for name in WORKLOADS if name.startswith("minilm")]
    results = {name: measure_in_rounds(name, contestants, options) for name in names}
    print_table("Steady state, ms", results, contestants, "steady", 1e3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="models", help="the folder that with_onnx.py filled")
    parser.add_argument("--peers", default=sys.executable, help="a Python with ONNX Runtime")
    parser.set_defaults(rounds=1, seconds=1.6, turns=16, timeout=300)
    options = parser.parse_args()
    folder = Path(options.models).resolve()
    os.environ["ONNX_MODELS"] = str(folder)
    build(folder)
    print(f"The object file has {(folder / 'minilm.o').stat().st_size / 1024:.0f} KiB.")
    words = np.random.default_rng(0).integers(1000, 30_000, max(LENGTHS))
    programs = {
        "The C program": [folder / "embed", folder / "minilm.safetensors"],
        "ONNX Runtime": [options.peers, "-c", ONNX_RUNTIME, folder / "minilm.onnx"],
    }
    start_up(programs, [" ".join(map(str, words[:length])) for length in LENGTHS])
    steady_state(options)


if __name__ == "__main__":
    main()
