import re

import numpy as np
import pytest
from harness import ROOT, assert_close_to_record, shell


@pytest.mark.parametrize("way", ["eager", "interp", "numpy", "native"])
def test_a_step_gives_the_loss_gradients_and_weights_of_mindspore(way, tmp_path):
    script = ROOT / "test/data/digits_step.py"
    command = (
        f"ms-run '{script}' out.npz --eager"
        if way == "eager"
        else f"ms-run --backend {way} '{script}' out.npz"
    )
    shell(command, tmp_path)
    assert_close_to_record(
        list(np.load(tmp_path / "out.npz").values()),
        list(np.load(script.with_suffix(".npz")).values()),
    )


def test_the_digits_example_learns():
    output = shell("ms-run examples/train_digits.py", ROOT).stdout
    assert float(re.search(r"test accuracy ([\d.]+)%", output)[1]) >= 97
