"""Prototypes against the specification, and the reference page against the prototypes."""

import json
import runpy

import pytest
from harness import ROOT

from msir.dialects import ge
from msir.dialects.ge import control  # noqa: F401
from msir.dialects.ge.descriptions import describe
from msir.dialects.ge.operator import WITH_SUBGRAPHS

SPECIFICATION = ROOT.parent / "shared/spec/ge-ops.json"
GUIDE = ["Data", "Const", "SoftmaxV2", "Conv2D", "AddN", "Split", "Cast"]


@pytest.mark.skipif(not SPECIFICATION.exists(), reason="needs the specification")
def test_prototypes_agree_with_the_specification():
    specification = json.loads(SPECIFICATION.read_text())

    def signature(description):
        def ports(section):
            return [
                (
                    port["name"],
                    port["kind"],
                    {
                        dtype
                        for name in port["dtypes"]
                        for dtype in specification["families"].get(name, [name])
                    },
                )
                for port in description[section]
            ]

        return ports("inputs"), ports("outputs"), description["attrs"], description.get("subgraphs")

    declared = {
        name: operator
        for name, operator in (ge.OPERATORS | WITH_SUBGRAPHS).items()
        if operator.portable
        and operator.header is None
        and operator.__module__.startswith("msir.dialects.ge.")
    }
    listed = {description["name"]: description for description in specification["ops"]}
    assert declared.keys() >= listed.keys()
    for name, description in listed.items():
        found, expected = signature(describe(declared[name])), signature(description)
        assert found == expected, name


@pytest.mark.parametrize("name", GUIDE)
def test_the_prototypes_of_the_guide_take_no_further_dtypes(name):
    operator = ge.OPERATORS[name]
    assert operator.accepted == {port.name: port.dtypes for port in operator.inputs}


def test_the_reference_is_current():
    page = runpy.run_path(str(ROOT / "scripts/operator_reference.py"))["page"]()
    assert (ROOT / "docs/operators.md").read_text() == page, "run scripts/operator_reference.py"
