"""Rendering errors as diagnostics that point into the user's files."""

import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable
from types import TracebackType

from msir.dialects.diagnostics import Position, diagnostic_of, render, where_raised
from msir.dialects.locations import locate
from msir.dialects.verifier import InvalidIR
from msir.tools import terminal

_LIBRARIES = {"msir", "xdsl", "numpy", *sys.stdlib_module_names}


def _user_positions(trace: TracebackType | None) -> list[Position]:
    """The frames of a traceback that are not msir's, innermost first."""
    found = []
    for (frame, _), summary in zip(traceback.walk_tb(trace), traceback.extract_tb(trace)):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _LIBRARIES and not summary.filename.startswith("<"):
            line = linecache.getline(summary.filename, summary.lineno or 0)
            column = len(line.encode()[: summary.colno or 0].decode(errors="ignore"))
            found.append(Position(summary.filename, summary.lineno or 1, column + 1))
    return found[::-1]


def report(error: Exception) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        locate(error, [Position(error.filename, error.lineno or 1, error.offset or 1)])
        return render(error, f"{type(error).__name__}: {error.msg}")
    diagnostic_of(error).where = [*where_raised(error), *_user_positions(error.__traceback__)]
    if isinstance(error, OSError) and error.filename and not where_raised(error):
        return render(error, f"{error.filename}: {error.strerror}")
    if isinstance(error, InvalidIR) or not where_raised(error):
        return render(error, str(error))
    return render(error)


def run_command(command: Callable[[], int | None], script: str = "") -> int:
    """The exit status of `command`, with its error on standard error.

    Places in `script` are shown under that name, as the user typed it.
    """
    absolute = re.compile(rf"^{re.escape(os.path.abspath(script))}(?=:\d)", re.MULTILINE)
    try:
        return command() or 0
    except BrokenPipeError:
        # Python would complain once more when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        sys.stdout.flush()
        terminal.complain(absolute.sub(lambda _: script, report(error)))
        return 1
