import sys

import pytest

from msir.tools.ms_compile import main


@pytest.fixture
def ms_compile(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder. With `fails`, it gives the error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "argv", [*sys.argv])

    def run(*arguments, fails=False):
        status, errors = main([*map(str, arguments)]), capsys.readouterr().err
        assert status == fails, errors
        return errors

    return run
