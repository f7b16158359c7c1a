import dataclasses
import importlib.util
import os
import sys

import pytest
from harness import ROOT

from msir.lowering.driver.backends import NAMES
from msir.runtime.settings import settings
from msir.tools import alias


@pytest.fixture(scope="session", autouse=True)
def private_code_cache(tmp_path_factory):
    os.environ["MSIR_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def restored_settings():
    saved = dataclasses.asdict(settings)
    yield
    vars(settings).update(saved)


@pytest.fixture(params=NAMES)
def backend(request):
    """Each back end in turn, as the default of the process."""
    settings.backend = request.param
    return request.param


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
