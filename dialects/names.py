"""Names for SSA values, from the names that a program or a model file uses.

A name is only a hint to the printer, which numbers those that repeat. No pass may depend on one.
"""

import re
import unicodedata
from functools import lru_cache

from xdsl.ir import SSAValue

_SEPARATORS = re.compile(r"[^\w$]+")
_NUMBERED = re.compile(r"_(?=\d+$)")


def suggest_name(value: object, name: str | None) -> None:
    """Name `value`, if it is an SSA value that has no name yet."""
    if name and isinstance(value, SSAValue) and not value.name_hint:
        value.name_hint = identifier(name)


@lru_cache(maxsize=4096)
def identifier(name: str) -> str | None:
    """Spell `name` as MLIR allows after a `%`, or give None if it has only digits and punctuation."""
    letters = "".join(map(_ascii, unicodedata.normalize("NFKD", name)))
    text = _SEPARATORS.sub(".", letters).strip(".")
    if not any(map(str.isalpha, text)):
        return None
    # A final `_1` is the printer's numbering, which xDSL drops from a hint.
    return _NUMBERED.sub(".", f"_{text}" if text[0].isdigit() else text)


def _ascii(letter: str) -> str:
    if letter.isascii():
        return letter
    if unicodedata.combining(letter):
        return ""
    script, *words = unicodedata.name(letter, "?").split()
    if script == "GREEK" and letter.isalpha():
        return words[-1].title() if letter.isupper() else words[-1].lower()
    return f"u{ord(letter):04X}"
