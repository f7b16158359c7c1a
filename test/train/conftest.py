import importlib.util
import sys

import pytest
from harness import ROOT

from msir.tools import alias


@pytest.fixture
def load_program(monkeypatch):
    """Imports a MindSpore program as ms-run would, and leaves no alias behind."""
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.syspath_prepend(ROOT / "examples")
    before = set(sys.modules)
    alias.install()

    def load(path):
        spec = importlib.util.spec_from_file_location("program", ROOT / path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    yield load
    for name in set(sys.modules) - before:
        if name.partition(".")[0] == "mindspore":
            del sys.modules[name]
