import runpy

import numpy as np
import pytest
from harness import ROOT

GUIDE = runpy.run_path(str(ROOT / "examples/ge/guide.py"))


@pytest.mark.parametrize("build", GUIDE["EXAMPLES"], ids=lambda build: build.__name__)
def test_the_guide_gives_numpys_values(build, backend):
    GUIDE["check"](build())


def test_the_custom_operator(capsys):
    runpy.run_path(str(ROOT / "examples/ge/custom_op.py"))
    value, gradient = (
        line.partition("[")[2].rstrip("]").split() for line in capsys.readouterr().out.splitlines()
    )
    x = np.array([-1, 0, 1])
    s = 1 / (1 + np.exp(-x))
    np.testing.assert_allclose(np.array(value, float), x + 2 * x * s, rtol=1e-5)
    np.testing.assert_allclose(
        np.array(gradient, float), 1 + 2 * s + 2 * x * s * (1 - s), rtol=1e-5
    )
