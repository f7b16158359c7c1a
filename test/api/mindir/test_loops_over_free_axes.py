"""A `while` over a free axis is exported as a loop, which serves every size, in each format."""

import numpy as np
import onnx
import pytest
from harness import assert_close, normal
from onnx_models import reference

import msir as ms
from msir import ge, nn


def from_the_front(x):
    total, at = x[0] * 0, 0
    while at < x.shape[0]:
        total = total * 0.5 + x[at]
        at += 1
    return total


def all_but_two(x):
    total, at = x[0] * 0, 0
    while at + 2 < len(x):
        total = total + x[at + 2]
        at += 1
    return total


def from_the_back(x):
    total, left = x[0] * 0, x.shape[0]
    while left:
        left -= 1
        total = total * 0.5 + x[left]
    return total


def up_to_a_limit(x):
    total, at = x[0] * 0, 0
    while at != x.shape[0] and total.max() < 3:
        total = total + abs(x[at])
        at += 1
    return total


def the_first_half(x):
    total, at = x[0] * 0, 0
    while at < x.shape[0] / 2:
        total = total + x[at]
        at += 1
    return total


def as_a_range(x):
    total = x[0]
    for at in range(1, x.shape[0]):
        total = total * 0.5 + x[at]
    return total


def on_mindir(path):
    net = nn.GraphCell(ms.load(path))
    return lambda x: net(x).asnumpy()


def on_onnx(path):
    return lambda x: reference(onnx.load(path), x)[0]


def on_air(path):
    session = ge.Session(backend="numpy")
    session.add_graph(0, ge.Graph().load_from_file(path))
    return lambda x: session.run_graph(0, [x])[0]


RUNTIMES = {"MINDIR": on_mindir, "ONNX": on_onnx, "AIR": on_air}
OTHERS = (all_but_two, from_the_back, up_to_a_limit, the_first_half, as_a_range)


@pytest.fixture(autouse=True)
def numpy_backend():
    before = ms.get_context("backend")
    ms.set_context(backend="numpy")
    yield
    ms.set_context(backend=before)


@pytest.mark.parametrize(
    ("function", "file_format"),
    [
        (from_the_front, "ONNX"),
        *(pytest.param(from_the_front, name, marks=pytest.mark.slow) for name in ("MINDIR", "AIR")),
        *(pytest.param(function, "ONNX", marks=pytest.mark.slow) for function in OTHERS),
    ],
)
def test_one_file_serves_every_size(function, file_format, tmp_path):
    path, x = tmp_path / f"net.{file_format.lower()}", ms.Tensor(shape=[None, 3], dtype=ms.float32)
    ms.export(function, x, file_name=path, file_format=file_format)
    run = RUNTIMES[file_format](path)
    for rows in (1, 2, 3, 7):
        assert_close(run(x := normal(rows, 3)), function(x))


def test_a_loop_that_computes_an_extent_gives_a_shape():
    @ms.jit
    def padded(x):
        size = 1
        while size < x.shape[0]:
            size *= 2
        return ms.ops.pad(x, (0, size - x.shape[0]))

    for length, size in ((3, 4), (5, 8), (7, 8)):
        x = normal(length)
        assert_close(padded(ms.Tensor(x)), np.pad(x, (0, size - length)))
