"""The status line of a long compilation."""

import io
import re
import sys
import threading
from dataclasses import dataclass

from xdsl.passes import ModulePass

import msir as ms
from msir.lowering.driver import progress


class Terminal(io.StringIO):
    def __init__(self, is_terminal=True):
        super().__init__()
        self.is_terminal, self.has_stage = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def write(self, text):
        if "slow-pass" in text:
            self.has_stage.set()
        return super().write(text)


def compile_on(terminal, monkeypatch, patience, seconds):
    @dataclass(frozen=True)
    class Slow(ModulePass):
        name = "slow-pass"

        def apply(self, ctx, op):
            terminal.has_stage.wait(seconds)

    def double(x):
        return x * 2

    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    assert ms.jit(double, passes=[Slow()], backend="interp")(ms.Tensor(2)) == 4
    return terminal.getvalue()


def test_a_long_compilation_shows_its_stage_and_erases_it(monkeypatch):
    written = compile_on(Terminal(), monkeypatch, 0, 60)
    # Each drawing saves the cursor, erases what follows it, and restores it.
    drawing = re.compile(r"\x1b7\x1b\[\?7l\x1b\[K([^\r\n\x1b]*)\x1b\[\?7h\x1b8")
    *lines, last = drawing.findall(written)
    assert any("double" in line and "s: slow-pass" in line for line in lines)
    assert last == drawing.sub("", written) == ""


def test_nothing_is_shown_in_a_file_or_for_a_short_compilation(monkeypatch):
    assert compile_on(Terminal(is_terminal=False), monkeypatch, 0, 0.05) == ""
    assert compile_on(Terminal(), monkeypatch, 600, 0) == ""
