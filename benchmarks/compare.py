"""Run one of the suites in `suites/` on msir and on its peers, and print a table."""

import argparse
import importlib
import os
import pkgutil
import sys
from statistics import geometric_mean

import suites
from run import MEASURE, MS_RUN, available, measure_in_rounds, print_table, ratios
from suites import CONTESTANTS, OURS


def commands(package, workload, options):
    """For each contestant, its command and the package that it needs."""
    found = {}
    for name in workload.peers:
        module, variant, needs = CONTESTANTS[name]
        chosen = ["--variant", variant] if variant else []
        found[name] = [options.peers, MEASURE, *chosen, f"{package}.{module}"], needs
    return found | {OURS: ([*MS_RUN, MEASURE, f"{package}.{workload.ours}"], "msir")}


def report(results):
    peers = [name for name in CONTESTANTS if any(name in runs for runs in results.values())]
    names = [OURS, *peers]
    rows = {workload: dict.fromkeys(names, "") | runs for workload, runs in results.items()}
    print_table("First call, s", rows, names, "first", 1)
    print_table("Steady state, ms", rows, names, "steady", 1e3)
    if found := ratios(results, OURS, peers, "steady"):
        print("\n| Workload | Fastest peer / msir |\n|---|--:|")
        for name, ratio in (found | {"Geometric mean": geometric_mean(found.values())}).items():
            print(f"| {name} | {ratio:.2f} |")


def main():
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=known)
    parser.add_argument("workloads", nargs="*", help="by default all of the suite")
    parser.add_argument("--peers", default=sys.executable, help="a Python with the peers")
    parser.add_argument("--models", default="models", help="the folder that with_onnx.py filled")
    parser.add_argument("--skip", action="append", default=[], help="leave a contestant out")
    parser.add_argument("--rounds", type=int, default=1, help="how often to run each process")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to time each run")
    parser.add_argument("--turns", type=int, default=10, help="in how many turns")
    parser.add_argument("--timeout", type=float, default=300, help="when to give up on one")
    options = parser.parse_args()
    suite = importlib.import_module(f"suites.{options.suite}")
    if unknown := [name for name in options.workloads if name not in suite.WORKLOADS]:
        parser.error(f"{options.suite} has no workload {unknown[0]}")
    os.environ["ONNX_MODELS"] = os.path.abspath(options.models)
    results = {}
    for name in options.workloads or suite.WORKLOADS:
        workload = suite.WORKLOADS[name]
        contestants = available(commands(suite.__name__, workload, options), options)
        results[name] = measure_in_rounds(name, contestants, options, workload.tolerance)
    report(results)


if __name__ == "__main__":
    main()
