"""Decoding source files in the encodings that editors and shells write."""

import codecs
import re
from importlib.util import decode_source

_COMMENT_OPENED = re.compile(rb'(?:[^"]|"(?:[^"\\]|\\.)*")*?//')


def _refuse_binary(data: bytes, name: str) -> None:
    if b"\0" in data:
        raise ValueError(f"{name} is not UTF-8 text")


def python_text(data: bytes, name: str) -> str:
    _refuse_binary(data, name)
    try:
        return decode_source(data)
    except (SyntaxError, UnicodeDecodeError):
        raise ValueError(f"{name} is not UTF-8 text, and does not declare its encoding") from None


def ir_text(data: bytes, name: str) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # PowerShell's `>` writes this.
        data = data.decode("utf-16", errors="replace").encode()
    _refuse_binary(data, name)
    lines = []
    for number, line in enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        try:
            lines.append(line.decode())
        except UnicodeDecodeError as error:
            # A comment may be in any encoding.
            if not _COMMENT_OPENED.match(line[: error.start]):
                raise ValueError(f"{name} is not UTF-8 text at line {number}") from None
            lines.append(line.decode(errors="replace"))
    return "".join(f"{line}\n" for line in lines)
