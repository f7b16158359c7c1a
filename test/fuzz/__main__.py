"""A long run: `PYTHONPATH=test python -m fuzz graphs --seconds 600`."""

import argparse
import faulthandler
import importlib
import sys
import time
from collections import Counter
from itertools import count

from fuzz import Fault

parser = argparse.ArgumentParser(prog="python -m fuzz")
parser.add_argument("fuzzer", choices=("graphs", "shapes", "syntax", "checkpoints"))
parser.add_argument("--seconds", type=float, default=600)
parser.add_argument("--seed", type=int, default=0, help="the first seed")
options = parser.parse_args()
check = importlib.import_module(f"fuzz.{options.fuzzer}").check
faulthandler.enable()
kinds = Counter()
end = time.monotonic() + options.seconds
for seed in count(options.seed):
    # The seed is written first, so that it survives a crash or a hang.
    print(f"\rseed {seed} ", end="", file=sys.stderr, flush=True)
    faulthandler.dump_traceback_later(300, exit=True)
    try:
        check(seed)
    except Fault as fault:
        kinds[fault.kind] += 1
        if kinds[fault.kind] == 1:
            print(f"=== seed {seed}: {fault}\n", flush=True)
    if time.monotonic() > end:
        break
print(
    f"{seed + 1 - options.seed} cases in {time.process_time():.0f} s of CPU, {kinds.total()} faults"
)
for kind, times in kinds.most_common():
    print(f"{times:6} {kind}")
sys.exit(bool(kinds))
