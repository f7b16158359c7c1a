"""What a process loads. Each case has a process of its own, as this one has loaded everything."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file


def printed_by(folder, source):
    script = folder / "script.py"
    script.write_text(f"import sys\nimport msir as ms\n{source}")
    run = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


def test_a_float32_model_does_without_ml_dtypes(tmp_path):
    source = """
net = ms.nn.SequentialCell(ms.nn.Conv2d(1, 2, 3), ms.nn.MaxPool2d(2, 2))
ms.jit(lambda x: net(x) / 4)(ms.ops.ones((1, 1, 4, 4)))
ms.save_checkpoint(net, "net.safetensors")
ms.load_checkpoint("net.safetensors")
print("ml_dtypes" in sys.modules)
"""
    assert printed_by(tmp_path, source) == "False"


@pytest.mark.parametrize(
    "tensor", ["ms.Tensor([1.5]).astype('bfloat16')", "ms.load_checkpoint('w.safetensors')['w']"]
)
def test_bfloat16_is_there_when_first_needed(tmp_path, tensor):
    save_file({"w": np.array([1.5], ml_dtypes.bfloat16)}, tmp_path / "w.safetensors")
    assert printed_by(tmp_path, f"x = {tensor}\nprint(x.dtype, float(x))") == "BFloat16 1.5"


def test_loading_leaves_the_standard_library_as_it_was(tmp_path):
    source = """
import dataclasses, gc
before = dict(vars(dataclasses))
ms.nn.Dense
print(vars(dataclasses) == before, gc.isenabled(), gc.get_freeze_count())
"""
    assert printed_by(tmp_path, source) == "True True 0"
