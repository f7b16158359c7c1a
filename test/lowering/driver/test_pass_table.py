"""Every built-in pass is documented with an example, and has a lit test of its own."""

import inspect
import re
from pathlib import Path

import pytest

from msir.lowering.driver.passes import PASSES, Pipeline

LIT = Path(__file__).parents[2] / "lit"
NAMES = [
    name
    for name, kind in PASSES.items()
    if kind.__module__.startswith("msir.lowering.") and not issubclass(kind, Pipeline)
]


@pytest.fixture(scope="module")
def run_by_lit():
    """The words after `-p` on the RUN lines. A pass that only a pipeline runs is not among them."""
    files = [*LIT.rglob("*.mlir"), *LIT.rglob("*.py")]
    texts = (file.read_text(encoding="utf-8") for file in files)
    lists = (found for text in texts for found in re.findall(r"RUN:.* -p ('.*?'|\S+)", text))
    return {word for passes in lists for word in re.findall(r"[\w-]+", passes)}


@pytest.mark.parametrize("name", NAMES)
def test_the_docstring_shows_ir_before_and_after(name):
    ir = r"\n+(?: {4}.*\n+)+"
    example = rf"{ir}(?:After|becomes).*(?:\n\S.*)*{ir}"
    assert re.search(example, inspect.cleandoc(PASSES[name].__doc__) + "\n")


@pytest.mark.parametrize("name", NAMES)
def test_a_lit_file_runs_the_pass(name, run_by_lit):
    assert name in run_by_lit
