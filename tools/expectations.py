"""Matching an error with the `expected-error` comments of the text that caused it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msir.dialects.diagnostics import Position, diagnostic_of, render, where_raised
from msir.dialects.locations import locate
from msir.tools.reporting import report

_DIRECTIVE = re.compile(r"(?://|#)\s*(expected-(?:error|warning|note|remark)\b.*)")
_EXPECTED_ERROR = re.compile(
    r"expected-error(?P<regex>-re)?\s*(?:@(?P<place>[+-]\d+|below|above|unknown))?\s*\{\{(?P<text>.*)\}\}\s*"
)


class Expectation(NamedTuple):
    written_at: Position
    line: int | None
    """None stands for an error that has no place in this file."""
    text: str
    pattern: re.Pattern[str]


def read(text: str, file: str) -> list[Expectation]:
    lines = text.split("\n")
    directives = {
        number: found for number, line in enumerate(lines, 1) if (found := _DIRECTIVE.search(line))
    }

    def nearest(number: int, step: int) -> int:
        number += step
        while number in directives and not lines[number - 1][: directives[number].start()].strip():
            number += step
        return number

    expectations = []
    for number, directive in directives.items():
        position = Position(file, number, directive.start(1) + 1)
        if not (parts := _EXPECTED_ERROR.fullmatch(directive[1])):
            message = "write expected-error, then optionally @+N, @-N, @below, @above or @unknown, then {{text}}"
            raise locate(ValueError(message), [position])
        line: int | None
        match parts["place"]:
            case "unknown":
                line = None
            case "below" | "above":
                line = nearest(number, 1 if parts["place"] == "below" else -1)
            case offset:
                line = number + int(offset or 0)
        try:
            pattern = (
                _pattern(parts["text"]) if parts["regex"] else re.compile(re.escape(parts["text"]))
            )
        except re.error as error:
            raise locate(ValueError(f"bad regular expression: {error.msg}"), [position]) from None
        expectations.append(Expectation(position, line, parts["text"], pattern))
    return expectations


def _pattern(text: str) -> re.Pattern[str]:
    """Text is literal, except between `{{` and `}}`."""
    pieces = re.split(r"\{\{(.*?)\}\}", text)
    return re.compile(
        "".join(f"(?:{piece})" if at % 2 else re.escape(piece) for at, piece in enumerate(pieces))
    )


def complaints(
    expectations: list[Expectation], error: Exception | None, file: str
) -> Iterator[str]:
    """A diagnostic for the error unless it is expected, and one for each unmet expectation."""
    met = []
    if error is not None:
        shown = report(error)
        line = next((place.line for place in where_raised(error) if place.file == file), None)
        # The report quotes the source line, and with it the expectation itself.
        said = "\n".join([f"{type(error).__name__}: {error}", *diagnostic_of(error).hints])
        met = [one for one in expectations if one.line == line and one.pattern.search(said)]
        if not met:
            yield shown.replace("error: ", "error: unexpected error: ", 1)
    for one in expectations:
        if one not in met:
            yield render(
                locate(ValueError(), [one.written_at]),
                f'expected error "{one.text}" was not produced',
            )
