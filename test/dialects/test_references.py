import runpy
from pathlib import Path

from msir.dialects import loop, pyfront

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"


def test_the_references_are_current_and_name_every_op(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    pages = runpy.run_path(str(SCRIPTS / "dialect_reference.py"))["pages"]()
    for path, text in pages.items():
        assert path.read_text(encoding="utf-8") == text, "run scripts/dialect_reference.py"
    both = "".join(pages.values())
    for op in (*pyfront.PYFRONT.operations, *loop.LOOP.operations):
        assert f"### {op.name}\n" in both or f"`{op.name}`" in both
