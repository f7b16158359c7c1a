"""The cases of data/training_record.py, against what real MindSpore gave."""

import json

import pytest
from harness import ROOT

import msir as ms

RECORD = json.loads((ROOT / "test/data/training_record.json").read_text())


def approximate(value):
    if isinstance(value, dict):
        return {key: approximate(item) for key, item in value.items()}
    if isinstance(value, list):
        return [approximate(item) for item in value]
    return pytest.approx(value, rel=2e-5, abs=0) if isinstance(value, float) else value


@pytest.mark.parametrize(
    ("case", "mode"),
    [
        *((case, "eager") for case in RECORD),
        ("transforms", "numpy"),
        ("model", "native"),
    ],
)
def test_msir_gives_what_mindspore_gave(case, mode, load_program):
    program = load_program("test/data/training_record.py")
    if mode != "eager":
        ms.set_context(mode=ms.GRAPH_MODE, backend=mode)
    assert program.plain(getattr(program, case)()) == approximate(RECORD[case])
