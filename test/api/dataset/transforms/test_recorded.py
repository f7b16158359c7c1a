"""Every transform gives what MindSpore gives."""

import numpy as np
import pytest
from dataset.transforms import transform_table as table

import msir
from msir.dataset._randomness import seeded

DRAWS = 500
CALLS = [(family, call) for family in table.FAMILIES for call in table.calls(family)]


@pytest.fixture
def names(tmp_path):
    with seeded([0]):
        yield table.namespace(msir, tmp_path)


@pytest.mark.parametrize(("family", "call"), [case for case in CALLS if case[0] != "random"])
def test_values(family, call, names):
    line = table.calls(family)[call]
    if line.expected:
        expected = table.outputs(eval(line.expected, names))
    else:
        expected = table.recorded(family)[call]
    actual = table.outputs(eval(call, names))
    assert [mode for _, mode in actual] == [mode for _, mode in expected]
    for (ours, _), (theirs, _) in zip(actual, expected):
        if theirs.dtype.kind in "SU":
            assert ours.tolist() == theirs.tolist()
            continue
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        # Sums in float32 are accurate relative to their largest term.
        rounding = 1e-5 * np.abs(theirs).max(initial=0) if theirs.dtype.kind == "f" else 0
        np.testing.assert_allclose(ours.astype(float), theirs, 0, line.tolerance + rounding)
    for name, value in table.INPUTS.items():
        assert np.array_equal(names[name], value), f"the call changed its input '{name}'"


@pytest.mark.parametrize("call", table.calls("random"))
def test_distribution(call, names):
    mean, variance = table.moments(call, names, DRAWS)
    (their_mean, _), (their_variance, _) = table.recorded("random")[call]
    error = np.sqrt(np.maximum(variance, their_variance) * (1 / DRAWS + 1 / table.RECORDED_DRAWS))
    np.testing.assert_array_less(np.abs(mean - their_mean), 4.5 * error + 1e-6)


@pytest.mark.parametrize("call", table.calls("random"))
def test_the_generator_of_the_row_decides_the_result(call, names):
    def drawn(seed):
        with seeded([seed]):
            return [table.features(eval(call, names)).tolist() for _ in range(8)]

    assert drawn(1) == drawn(1)


def test_every_transform_is_in_the_table():
    text = " ".join(call for _, call in CALLS)
    packages = (getattr(msir.dataset, name) for name in ("vision", "transforms", "text", "audio"))
    missing = {name for package in packages for name in package.__all__ if name not in text}
    # test_behaviour.py has these, since MindSpore's results are random and faulty, or are files.
    assert missing == {"CutMixBatch", "ImageBatchFormat", "write_file", "write_jpeg", "write_png"}
