"""`t[i][j] = v` in eager mode, against NumPy, and what indexing keeps alive."""

import sys
import weakref

import numpy as np
import pytest
from harness import shell

import msir as ms


@pytest.mark.parametrize(
    "statement",
    [
        "t[1][2] = -1",
        "t[1][2][3] = -1",
        "t[:][1:][0][::2][1] = -1",
        "t[1][2][3] += 100",
        "t[t[0][0][1]][2][t[0][0][2]] = -1",
        "t[0][1] = t[1][2]",
        "t[\n1][\n2][3] = -1",
        "for i in range(2): t[i][i][i] = -1",
    ],
)
def test_a_chained_assignment_writes_to_the_tensor(statement):
    array = np.arange(24).reshape(2, 3, 4)
    tensor = ms.Tensor(array)
    exec(statement, {"t": array})
    exec(statement, {"t": tensor})
    assert tensor.tolist() == array.tolist()


def test_a_write_stops_at_a_named_part():
    t = ms.Tensor(np.zeros((1, 1, 2), np.int64))
    part = t[0]
    part[0][1] = 5
    assert (t.tolist(), part.tolist()) == ([[[0, 0]]], [[0, 5]])


@pytest.mark.parametrize(
    "step", [lambda x, t: x[[1, 0]], lambda x, t: t[x], lambda x, t: t[..., x][:]]
)
def test_indexing_keeps_no_earlier_tensor_alive(step):
    t, x = ms.Tensor([1, 0]), ms.Tensor([0, 1])
    first = weakref.ref(x)
    x = step(x, t)
    assert first() is None


def test_a_loop_of_reads_keeps_no_earlier_keys():
    x, keys = ms.Tensor([0, 1]), []
    for _ in range(3):
        key = np.array([1, 0])
        keys.append(weakref.ref(key))
        x = x[key][:]
    assert [key() is None for key in keys] == [True, True, False]


def test_without_columns_an_ambiguous_write_is_refused(tmp_path):
    (tmp_path / "script.py").write_text("""
import msir as ms
t = ms.Tensor([[0, 0]])
row = t[0]
row[0] = 1
t[0, 1] = 2
try:
    t[0][0] = 3
except RuntimeError as error:
    print("no column numbers" in str(error), t.tolist(), row.tolist())
""")
    # Bytecode that is cached without columns would affect later processes.
    run = shell(f"{sys.executable} -B -X no_debug_ranges script.py", tmp_path)
    assert run.stdout == "True [[0, 2]] [1, 0]\n"
