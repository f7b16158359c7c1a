"""Run every workload on msir and on its peers, and print a table and draw a chart.

Each run has a process of its own and an empty cache. A peer runs under this Python unless
--peers or --mindspore names another.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean, median

from turns import TOLERANCE, measure
from workloads import SUITES, WORKLOADS

MEASURE = str(Path(__file__).resolve().with_name("measure.py"))
ONNX_MODELS = ["onnx_minilm", "onnx_resnet18"]
PEERS = ["JAX", "PyTorch", "torch.compile", "MindSpore"]
MS_RUN = [sys.executable, "-c", "import sys; from msir.tools.ms_run import main; sys.exit(main())"]


def commands(options):
    """For each implementation, its command and the package that it needs."""
    baseline = [options.baseline, *MS_RUN[1:], MEASURE, "with_mindspore"]
    return {
        "NumPy": ([sys.executable, MEASURE, "with_numpy"], "numpy"),
        "msir native": ([*MS_RUN, MEASURE, "with_mindspore"], "msir"),
        **({"msir baseline": (baseline, "msir")} if options.baseline else {}),
        "msir native, cached": ([*MS_RUN, MEASURE, "with_mindspore"], "msir"),
        "msir numpy": ([*MS_RUN, "--backend", "numpy", MEASURE, "with_mindspore"], "msir"),
        "JAX": ([options.peers, MEASURE, "with_jax"], "jax"),
        "PyTorch": ([options.peers, MEASURE, "with_torch"], "torch"),
        "torch.compile": ([options.peers, MEASURE, "--variant", "compile", "with_torch"], "torch"),
        "MindSpore": ([options.mindspore, MEASURE, "with_mindspore"], "mindspore"),
    }


def onnx_commands(options):
    return {
        "ONNX Runtime": (
            [options.peers, MEASURE, "--variant", "onnxruntime", "with_onnx"],
            "onnxruntime",
        ),
        "msir native": ([sys.executable, MEASURE, "with_onnx"], "onnx"),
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


def measure_in_rounds(workload, implementations, options, tolerance=TOLERANCE):
    """The medians of rounds, each with fresh processes."""
    rounds = [measure(workload, implementations, options, tolerance) for _ in range(options.rounds)]

    def typical(runs):
        faults = [run for run in runs if isinstance(run, str)]
        return faults[0] if faults else {key: median(run[key] for run in runs) for key in runs[0]}

    return {name: typical([each[name] for each in rounds]) for name in implementations}


def ratios(results, ours, others, key):
    """For each workload, the best time of `others` over ours."""
    timed = (
        (workload, {n: runs[n][key] for n in (ours, *others) if isinstance(runs.get(n), dict)})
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
        ("`native` against the baseline", "msir native", ["msir baseline"], "steady"),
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


def compare(workloads, options):
    implementations = available(commands(options), options)
    results = {name: measure_in_rounds(name, implementations, options) for name in workloads}
    timed = [name for name in implementations if not name.endswith("cached")]
    compilers = [name for name in implementations if name not in ("NumPy", "PyTorch")]
    print_table("Steady state, ms", results, timed, "steady", 1e3)
    print_table("First call, s", results, compilers, "first", 1)
    print_summary(results)
    if options.chart:
        draw(results, options.chart)


def compare_on_onnx(models, options):
    os.environ["ONNX_MODELS"] = os.path.abspath(options.onnx)
    runtimes = available(onnx_commands(options), options)
    results = {name: measure_in_rounds(name, runtimes, options) for name in models}
    print_table("ONNX, ms", results, list(runtimes), "steady", 1e3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="by default the suite and any ONNX models")
    parser.add_argument("--suite", choices=SUITES, default="main", help="which workloads to run")
    parser.add_argument("--rounds", type=int, default=1, help="how often to run each process")
    parser.add_argument("--peers", default=sys.executable, help="a Python with JAX and PyTorch")
    parser.add_argument("--mindspore", default=sys.executable, help="a Python with MindSpore")
    parser.add_argument("--baseline", help="a Python with another version of msir")
    parser.add_argument("--skip", action="append", default=[], help="leave an implementation out")
    parser.add_argument("--seconds", type=float, default=1.6, help="how long to time each run")
    parser.add_argument("--turns", type=int, default=16, help="in how many turns")
    parser.add_argument("--timeout", type=float, default=300, help="when to give up on one")
    parser.add_argument(
        "--onnx", metavar="FOLDER", help="also run the models that with_onnx.py put there"
    )
    parser.add_argument("--chart", help="draw the chart to this file; it needs matplotlib")
    options = parser.parse_args()
    names = options.workloads or list(SUITES[options.suite])
    if unknown := [name for name in names if name not in (*WORKLOADS, *ONNX_MODELS)]:
        parser.error(f"there is no workload {unknown[0]}")
    if workloads := [name for name in names if name in WORKLOADS]:
        compare(workloads, options)
    models = [name for name in options.workloads if name in ONNX_MODELS]
    if options.onnx:
        compare_on_onnx(models or ONNX_MODELS, options)
    elif models:
        parser.error(f"{models[0]} needs --onnx")


if __name__ == "__main__":
    main()
