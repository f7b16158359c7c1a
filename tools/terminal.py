"""Coloured diagnostics and syntax highlighting on a terminal."""

import os
import re
import sys
from typing import TextIO

from pygments import highlight
from pygments.formatters import TerminalFormatter
from pygments.lexers.python import PythonLexer

from msir.lowering.report.syntax import IRLexer

_STYLES = {"error": "1;31", "warning": "1;35", "note": "1;36", "help": "1;32"}
_HEADLINE = re.compile(r"^(?! +\d* \|)(.*?:\d+: )?(error|warning|note|help):", re.MULTILINE)
_CARET = re.compile(r"^( +\| +)\^$", re.MULTILINE)


def has_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR"):
        return True
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def complain(message: str) -> None:
    """Print a diagnostic to standard error."""
    if has_colour(sys.stderr):
        message = _HEADLINE.sub(
            lambda found: f"\033[1m{found[1] or ''}\033[{_STYLES[found[2]]}m{found[2]}:\033[0m",
            message,
        )
        message = _CARET.sub("\\1\033[1;32m^\033[0m", message)
    print(message, file=sys.stderr)


def highlighted(text: str, stream: TextIO, is_python: bool = False) -> str:
    if not has_colour(stream):
        return text
    return highlight(text, PythonLexer() if is_python else IRLexer(), TerminalFormatter())
