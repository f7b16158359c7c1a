"""The code cache, and loading from it without the compiler."""

import errno
import json
import subprocess
import sys
from pathlib import Path

import pytest

import msir as ms
from msir.runtime import execution
from msir.runtime.execution import store


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("MSIR_CACHE_DIR", str(tmp_path))
    return tmp_path / "objects"


def code_for(key, code):
    return store.cached(key, lambda: (code, {"size": len(code)}))[0]


@pytest.fixture
def stored_model(entries):
    weight = ms.Parameter(ms.ops.zeros((40, 30)))

    def layer(x):
        print("largest", x.max())
        return x @ weight.T

    ms.jit(layer)(ms.ops.ones((20, 30)))
    (path,) = (path for path in entries.glob("*.json") if json.loads(path.read_text())["manifest"])
    return path


def test_a_cached_model_runs_without_xdsl(stored_model):
    source = """
import sys
import numpy as np
from msir.runtime.execution import load
model = load(sys.argv[1])
x, weight = np.full((20, 30), 2, np.float32), np.ones((40, 30), np.float32)
first = model([x, weight])[0]
weight *= 3
print(first[0, 0], model([x, weight])[0][0, 0], "xdsl" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", source, stored_model], text=True)
    assert printed.split() == [*["largest", "2.0"] * 2, "60.0", "180.0", "False"]


def test_a_loaded_model_refuses_arguments_of_other_types(stored_model):
    with pytest.raises(TypeError, match=r"takes \(float32\[20, 30\], float32\[40, 30\]\)"):
        execution.load(stored_model)([[1.0], [2.0]])


@pytest.mark.parametrize("suffix", [".o", ".json"])
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: data.replace(b"5", b"6"), lambda _: b"[]"]
)
def test_a_damaged_entry_is_made_again(entries, suffix, damage):
    assert [code_for("key", b"12345"), code_for("key", b"other")] == [b"12345"] * 2
    (file,) = entries.glob(f"*{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [code_for("key", b"again"), code_for("key", b"other")] == [b"again"] * 2


def test_the_cache_is_private(entries):
    code_for("key", b"first")
    assert {path.stat().st_mode & 0o077 for path in (entries, *entries.iterdir())} == {0}
    entries.chmod(0o777)
    assert code_for("key", b"not from a shared folder") == b"not from a shared folder"


def test_the_cache_is_bounded(entries, monkeypatch):
    monkeypatch.setattr(store, "_MOST_BYTES", 1000)
    for number in range(30):
        code_for(str(number), bytes(100))
    assert 0 < sum(path.stat().st_size for path in entries.iterdir()) <= 1000


def test_a_folder_that_cannot_be_made_costs_only_a_compilation(monkeypatch):
    monkeypatch.setenv("MSIR_CACHE_DIR", __file__)
    assert code_for("key", b"unwritable") == b"unwritable"


def test_a_full_disk_leaves_nothing_behind(entries, monkeypatch):
    def fill_up(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert code_for("key", b"code") == b"code"
    assert list(entries.iterdir()) == []
