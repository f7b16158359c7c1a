"""Run every workload on msir and on its peers, and print a table and draw a chart.

Each run has a process of its own and an empty cache. A peer runs under this Python unless
--peers or --mindspore names another.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from workloads import FAMILIES

HERE = Path(__file__).resolve().parent
WORKLOADS = [name for family in FAMILIES.values() for name in family]
PEERS = ["JAX", "PyTorch", "torch.compile", "MindSpore"]
TOLERANCE = 1e-3
MS_RUN = [sys.executable, "-c", "import sys; from msir.tools.ms_run import main; sys.exit(main())"]


def commands(options):
    """For each implementation, its command and the package that it needs."""
    measure = str(HERE / "measure.py")
    return {
        "NumPy": ([sys.executable, measure, "with_numpy"], "numpy"),
        "msir native": ([*MS_RUN, measure, "with_mindspore"], "msir"),
        "msir native, cached": ([*MS_RUN, measure, "with_mindspore"], "msir"),
        "msir numpy": ([*MS_RUN, "--backend", "numpy", measure, "with_mindspore"], "msir"),
        "JAX": ([options.peers, measure, "with_jax"], "jax"),
        "PyTorch": ([options.peers, measure, "with_torch"], "torch"),
        "torch.compile": ([options.peers, measure, "--variant", "compile", "with_torch"], "torch"),
        "MindSpore": ([options.mindspore, measure, "with_mindspore"], "mindspore"),
    }


def onnx_commands(options):
    measure = str(HERE / "measure.py")
    return {
        "ONNX Runtime": (
            [options.peers, measure, "--variant", "onnxruntime", "with_onnx"],
            "onnxruntime",
        ),
        "msir native": ([sys.executable, measure, "with_onnx"], "onnx"),
    }


def available(candidates, options):
    found = {}
    for name, (command, package) in candidates.items():
        if name not in options.skip and is_installed(command[0], package):
            found[name] = command
        else:
            print(f"{name}: skipped")
    return found


def is_installed(python, package):
    probe = f"import importlib.util, sys; sys.exit(importlib.util.find_spec({package!r}) is None)"
    return subprocess.run([python, "-c", probe]).returncode == 0


def measure(workload, implementations, options):
    """For each implementation its first and its steady time, or why there are none."""
    found, expected = {}, None
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "output.npz"
        environment = os.environ | {"MSIR_CACHE_DIR": folder, "TORCHINDUCTOR_CACHE_DIR": folder}
        for name, command in implementations.items():
            try:
                seconds = 0 if name.endswith("cached") else options.seconds
                arguments = [*command, workload, output, f"--seconds={seconds}"]
                subprocess.run(
                    arguments,
                    env=environment,
                    cwd=folder,
                    capture_output=True,
                    check=True,
                    timeout=options.timeout,
                )
            except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
                print(
                    f"{workload}, {name}: {(error.stderr or b'').decode()[-300:]}", file=sys.stderr
                )
                found[name] = (
                    "timed out" if isinstance(error, subprocess.TimeoutExpired) else "failed"
                )
                continue
            run = np.load(output)
            expected = run["result"] if expected is None else expected
            agrees = np.abs(run["result"] - expected).max() <= TOLERANCE * np.abs(expected).max()
            found[name] = (
                {key: float(run[key]) for key in ("first", "steady")} if agrees else "wrong"
            )
    print(json.dumps({workload: found}), file=sys.stderr, flush=True)
    return found


def ratios(results, ours, others, key):
    """For each workload, the best time of `others` over ours."""
    timed = (
        (workload, {name: run[key] for name, run in runs.items() if isinstance(run, dict)})
        for workload, runs in results.items()
    )
    return {
        workload: min(times[name] for name in others if name in times) / times[ours]
        for workload, times in timed
        if ours in times and times.keys() & set(others)
    }


def print_table(title, results, names, key, scale):
    print(f"\n| {title} | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    for workload, runs in results.items():
        cells = (
            f"{float(f'{runs[name][key] * scale:.3g}'):g}"
            if isinstance(runs[name], dict)
            else runs[name]
            for name in names
        )
        print(f"| {workload} | {' | '.join(cells)} |")


def print_summary(results):
    print("\n| Their time over ours | Geometric mean | Least |\n|---|--:|--:|")
    for title, *comparison in [
        ("`native` against the fastest peer", "msir native", PEERS, "steady"),
        ("`numpy` against hand-written NumPy", "msir numpy", ["NumPy"], "steady"),
        ("First call against JAX", "msir native", ["JAX"], "first"),
        ("First call against torch.compile", "msir native", ["torch.compile"], "first"),
        ("First call with a warm cache against JAX", "msir native, cached", ["JAX"], "first"),
    ]:
        if found := ratios(results, *comparison):
            least = min(found, key=found.get)
            print(
                f"| {title} | {geometric_mean(found.values()):.2f} | {found[least]:.2f} ({least}) |"
            )


def draw(results, path):
    """Bars of the fastest peer's time over ours."""
    from matplotlib.figure import Figure

    speedups = ratios(results, "msir native", PEERS, "steady")
    figure = Figure((7, 4.5), layout="tight")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(speedups), list(speedups.values())), fmt="%.2fx", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlabel("time of the fastest peer / time of msir")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--peers", default=sys.executable, help="a Python with JAX and PyTorch")
    parser.add_argument("--mindspore", default=sys.executable, help="a Python with MindSpore")
    parser.add_argument("--skip", action="append", default=[], help="leave an implementation out")
    parser.add_argument("--seconds", type=float, default=0.7, help="how long to time each run")
    parser.add_argument("--timeout", type=float, default=300, help="when to give up on one")
    parser.add_argument(
        "--onnx", metavar="FOLDER", help="also run the models that with_onnx.py put there"
    )
    parser.add_argument("--chart", help="draw the chart to this file; it needs matplotlib")
    options = parser.parse_args()
    implementations = available(commands(options), options)
    results = {
        workload: measure(workload, implementations, options) for workload in options.workloads
    }
    print_table(
        "Steady state, ms",
        results,
        [name for name in implementations if not name.endswith("cached")],
        "steady",
        1e3,
    )
    print_table(
        "First call, s",
        results,
        [name for name in implementations if name not in ("NumPy", "PyTorch")],
        "first",
        1,
    )
    print_summary(results)
    if options.onnx:
        os.environ["ONNX_MODELS"] = os.path.abspath(options.onnx)
        runtimes = available(onnx_commands(options), options)
        models = {
            name: measure(name, runtimes, options) for name in ("onnx_minilm", "onnx_resnet18")
        }
        print_table("ONNX, ms", models, list(runtimes), "steady", 1e3)
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
