"""The `dynamic` suite: programs whose shapes change from call to call, on msir and on its peers.

Nothing is declared to msir. `msir static` is the same program, compiled for each shape alone.
"""

import argparse
import os
import sys
from statistics import geometric_mean

from dynamic_workloads import TOKENS_PER_SHAPE
from run import MEASURE, MS_RUN, available
from turns import measure

OURS, STATIC = "msir", "msir static"
SHAPED = ["encoder_any", "resnet_any", "encoder_step_any"]
STREAM, DECODING = "minilm_stream", "growing_cache"
RUNTIMES = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino"}


def commands(workload, options):
    """For each implementation, its command and the package that it needs."""

    def peer(variant, module, package=None):
        return [options.peers, MEASURE, "--variant", variant, module], package or variant

    ours = {OURS: ([*MS_RUN, MEASURE, "dynamic_mindspore"], "msir")}
    if workload == STREAM:
        runtimes = {name: peer(variant, "dynamic_onnx") for name, variant in RUNTIMES.items()}
        return {OURS: ([sys.executable, MEASURE, "dynamic_onnx"], "onnx"), **runtimes}
    if workload == DECODING:
        return ours | {
            "MindSpore": ([options.mindspore, MEASURE, "dynamic_mindspore"], "mindspore")
        }
    runtimes = {} if "step" in workload else RUNTIMES
    return {
        STATIC: ([*MS_RUN, MEASURE, "--variant", "static", "dynamic_mindspore"], "msir"),
        **ours,
        **{name: peer(variant, "dynamic_torch") for name, variant in runtimes.items()},
        "torch.compile": peer("compile", "dynamic_torch", "torch"),
    }


def by_part(run):
    """The time of each shape, or of each part of a stream. They take the turns in rotation."""
    parts = min(run["parts"], len(run["turns"]))
    return [geometric_mean(run["turns"][at :: run["parts"]]) for at in range(parts)]


def print_table(title, runs, columns):
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, run in runs.items():
        figures = [] if isinstance(run, str) else [column(run) for column in columns.values()]
        cells = ["" if value is None else f"{float(f'{value:.3g}'):g}" for value in figures]
        print(f"| {name} | {' | '.join(cells) or run} |", flush=True)


def report(workload, runs, shapes):
    def over_ours(run):
        ours = runs.get(OURS)
        return (
            [a / b for a, b in zip(by_part(run), by_part(ours))] if isinstance(ours, dict) else []
        )

    if workload in SHAPED:
        columns = {
            "A call, ms": lambda run: 1e3 * geometric_mean(by_part(run)),
            "Its time over ours": lambda run: geometric_mean(r) if (r := over_ours(run)) else None,
            "Least": lambda run: min(over_ours(run), default=None),
        }
    elif workload == STREAM:
        columns = {"A later pass, s": lambda run: sum(by_part(run))}
    else:
        columns = {"A token, ms": lambda run: 1e3 * sum(by_part(run)) / (TOKENS_PER_SHAPE * shapes)}
    columns |= {
        "First pass, s": lambda run: run["first"],
        "With loading, s": lambda run: run["loading"] + run["first"],
        "Compilations": lambda run: run.get("compilations"),
        "Packed weights, MB": lambda run: run.get("packed") and run["packed"] / 1e6,
    }
    print_table(workload, runs, columns)


def main():
    everything = [*SHAPED, STREAM, DECODING]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"by default all of {', '.join(everything)}")
    parser.add_argument("--peers", default=sys.executable, help="a Python with the other peers")
    parser.add_argument("--mindspore", default=sys.executable, help="a Python with MindSpore")
    parser.add_argument("--onnx", metavar="FOLDER", help="where with_onnx.py put minilm.onnx")
    parser.add_argument("--skip", action="append", default=[], help="leave an implementation out")
    parser.add_argument("--shapes", type=int, default=20, help="fewer also shorten the streams")
    parser.add_argument("--rounds", type=int, default=2, help="how many turns each shape gets")
    parser.add_argument("--turn", type=float, default=0.06, help="how long one takes, in seconds")
    parser.add_argument("--timeout", type=float, default=300, help="when to give up on a process")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in everything]:
        parser.error(f"there is no workload {unknown[0]}")
    if STREAM in options.workloads and not options.onnx:
        parser.error(f"{STREAM} needs --onnx")
    os.environ["DYNAMIC_SHAPES"] = str(options.shapes)
    os.environ["ONNX_MODELS"] = os.path.abspath(options.onnx or "")
    for workload in options.workloads or [n for n in everything if options.onnx or n != STREAM]:
        options.turns = options.rounds * (5 if workload == DECODING else options.shapes)
        options.seconds = options.turn * options.turns
        runs = measure(workload, available(commands(workload, options), options), options)
        report(workload, runs, options.shapes)


if __name__ == "__main__":
    main()
