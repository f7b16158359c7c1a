"""Mirror the installed layout under build/view, for tools that cannot see an editable install."""

import shutil
import tomllib
from pathlib import Path

root = Path(__file__).resolve().parent.parent
config = tomllib.loads((root / "pyproject.toml").read_text())
view = root / "build/view/msir"
shutil.rmtree(view, ignore_errors=True)
for package, folder in config["tool"]["setuptools"]["package-dir"].items():
    # Files are linked one by one because import-linter does not follow linked folders.
    shutil.copytree(
        root / folder,
        view.joinpath(*package.split(".")[1:]),
        ignore=shutil.ignore_patterns("__pycache__"),
        copy_function=lambda source, link: Path(link).symlink_to(source),
        dirs_exist_ok=True,
    )
