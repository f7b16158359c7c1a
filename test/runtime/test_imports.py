"""No module depends on another having been imported before it."""

import pkgutil
import subprocess
import sys

import pytest

import msir.runtime

MODULES = [module.name for module in pkgutil.walk_packages(msir.runtime.__path__, "msir.runtime.")]


@pytest.mark.slow
@pytest.mark.parametrize("module", [*MODULES, "msir.lowering.vmap", "msir.common.initializer"])
def test_a_module_can_be_imported_first(module):
    run = subprocess.run([sys.executable, "-c", f"import {module}"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
