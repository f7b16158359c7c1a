import os
import sys
import tempfile
from typing import NamedTuple

import pytest

from msir.dialects import ge, plugins
from msir.lowering.driver import backends
from msir.lowering.driver.passes import PASSES
from msir.lowering.to_loop import own_kernels
from msir.runtime.tensor import rules
from msir.tools import ms_opt, ms_run


class Run(NamedTuple):
    out: str
    err: str


@pytest.fixture
def registries(monkeypatch):
    """Undo what plug-ins register, and what the commands do to the import system."""
    plugins.load_installed()
    tables = (
        PASSES,
        plugins.DIALECTS,
        backends.ADDED,
        ge.OPERATORS,
        rules.composite,
        rules.gradient,
        rules.kernel,
        own_kernels.kernels,
        own_kernels.schedules,
    )
    saved = [dict(table) for table in tables]
    for name in ("path", "meta_path", "argv"):
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    modules = set(sys.modules)
    yield
    for table, contents in zip(tables, saved):
        table.clear()
        table.update(contents)
    for name in set(sys.modules) - modules:
        if "_plugin" in name or name.startswith(("mindspore", "msir_poly")):
            del sys.modules[name]


@pytest.fixture
def command(registries, tmp_path, monkeypatch, capfd):
    """Run a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", os.fspath(tmp_path))
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(name, *arguments, status=0):
        found = {"ms-opt": ms_opt, "ms-run": ms_run}[name].main([*map(str, arguments)])
        result = Run(*capfd.readouterr())
        assert found == status, result.err
        return result

    return run


@pytest.fixture
def opt(command, tmp_path):
    """Run ms-opt on a text."""

    def run(text, *flags, status=0):
        (tmp_path / "in.mlir").write_text(text, encoding="utf-8")
        return command("ms-opt", "in.mlir", *flags, status=status)

    return run
