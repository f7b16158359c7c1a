"""The example in each `ge` pass's docstring is what the pass does."""

import inspect
import re

import pytest

from msir.dialects.text import parse, to_text
from msir.dialects.verifier import InvalidIR
from msir.lowering.driver import passes


def without_names(module):
    for op in module.walk():
        blocks = (block for region in op.regions for block in region.blocks)
        for value in (*op.results, *(argument for block in blocks for argument in block.args)):
            value.name_hint = None
    return to_text(module)


@pytest.mark.parametrize("name", [n for n in passes.PASSES if n.startswith(("ge-", "convert-ge-"))])
def test_the_pass_turns_before_into_after(name):
    docstring = inspect.getdoc(passes.PASSES[name])
    example = re.search(r"(?s)\nBefore:\n(.*)\nAfter([^\n]*):\n(.*)", docstring)
    before, remark, after = example.groups()
    steps = passes.parse_passes(f"{name},ge-dce" if "dead code removed" in remark else name)
    module = parse(before, verified=not getattr(steps[0], "verifies_input", False))
    if error := re.fullmatch(r"error: (.*)", after.strip()):
        with pytest.raises(InvalidIR, match=re.escape(error[1])):
            passes.run(steps, module)
    elif "in outline" in remark:
        # Each line stands for a later line of the result, without its operands.
        lines = (
            re.escape(line.strip()).replace("\\ :", ".* :") for line in after.split("\n") if line
        )
        assert re.search("(?s:.*)".join(lines), to_text(passes.run(steps, module)))
    else:
        assert without_names(passes.run(steps, module)) == without_names(parse(after))
