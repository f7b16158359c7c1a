"""Operators that ONNX's own evaluator lacks, or that take free axes here, beside ONNX Runtime."""

import numpy as np
import pytest
from harness import assert_close_to_record
from importers.onnx.runtime_cases import CASES, RECORDED, arrays_in

from msir.onnx import backend as onnx_backend

QUICK = (
    "gelus",
    "skip_norm",
    "attention_past",
    "grouped_token",
    "stft",
    "append_growing",
    "optional_False",
)


@pytest.mark.parametrize(
    ("name", "on"),
    [(name, "numpy") for name in QUICK]
    + [
        pytest.param(name, "native" if name in QUICK else "numpy", marks=pytest.mark.slow)
        for name in CASES
    ],
)
def test_a_model_gives_what_onnx_runtime_gave(name, on):
    found = arrays_in(onnx_backend.run_model(*CASES[name], backend=on))
    with np.load(RECORDED) as recorded:
        places = [key.split("/")[1] for key in recorded if key.startswith(f"{name}/")]
        assert list(found) == places
        assert_close_to_record(list(found.values()), [recorded[f"{name}/{at}"] for at in places])
