"""The implementations of one workload, each in its own process, timed in short turns.

A virtual machine's speed changes by the second, so only neighbouring times can be compared.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from multiprocessing import Pipe
from pathlib import Path
from statistics import geometric_mean

import numpy as np

TOLERANCE = 1e-3
SECONDS_TO_TIME_ONCE = 2


class Contestant:
    """A running `measure.py`. It is stopped between its turns, as idle thread pools may spin."""

    def __init__(self, command, folder, timeout):
        self.figures, self.turns, self.fault = None, [], None
        self._timeout, self._log = timeout, Path(folder) / "errors.txt"
        self._line, theirs = Pipe()
        with theirs, self._log.open("w") as errors:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno())],
                env=os.environ | {"MSIR_CACHE_DIR": folder, "TORCHINDUCTOR_CACHE_DIR": folder},
                cwd=folder,
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )

    def start(self):
        self.figures = self._answer()

    def take_turn(self, seconds):
        is_slow = max(self.turns, default=0) >= SECONDS_TO_TIME_ONCE
        if not self.fault and not (is_slow and len(self.turns) >= self.figures.get("parts", 1)):
            self._process.send_signal(signal.SIGCONT)
            self._line.send((seconds, len(self.turns)))
            self.turns.append(self._answer())

    def _answer(self):
        try:
            if self._line.poll(self._timeout):
                return self._line.recv()
            self.fault = "timed out"
        except (EOFError, ConnectionError):
            self.fault = "failed"
            print(self._log.read_text()[-300:], file=sys.stderr)
        finally:
            self._process.send_signal(signal.SIGSTOP)
        return None

    def close(self):
        self._process.kill()
        self._process.wait()

    def outcome(self):
        if self.fault:
            return self.fault
        steady = {"steady": geometric_mean(self.turns)} if self.turns else {}
        return self.figures | steady | ({"turns": self.turns} if "parts" in self.figures else {})


def measure(workload, implementations, options, tolerance=TOLERANCE):
    """For each implementation its first-call and steady-state times, or why it failed."""
    contestants, expected = {}, None
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        output = Path(folder) / "result.npy"
        for name, command in implementations.items():
            contestant = Contestant([*command, workload, output], folder, options.timeout)
            running.callback(contestant.close)
            contestant.start()
            contestants[name] = contestant
            if not contestant.fault:
                result = np.load(output)
                expected = result if expected is None else expected
                if not np.abs(result - expected).max() <= tolerance * np.abs(expected).max():
                    contestant.fault = "wrong"
        timed = [each for name, each in contestants.items() if not name.endswith("cached")]
        for contestant in timed * options.turns:
            contestant.take_turn(options.seconds / options.turns)
    found = {name: contestant.outcome() for name, contestant in contestants.items()}
    print(json.dumps({workload: found}), file=sys.stderr, flush=True)
    return found
