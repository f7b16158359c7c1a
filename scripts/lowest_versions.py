"""Print pip requirements that pin msir's dependencies, and ONNX, to their lowest declared versions."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement


def lowest(requirement: Requirement) -> str:
    bounds = [each.version for each in requirement.specifier if each.operator in (">=", "==", "~=")]
    if len(bounds) != 1:
        raise SystemExit(f"pyproject.toml must give one lowest version in '{requirement}'")
    marker = f"; {requirement.marker}" if requirement.marker else ""
    return f"{requirement.name}=={bounds[0]}{marker}"


if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))[
        "project"
    ]
    for text in (*project["dependencies"], *project["optional-dependencies"]["onnx"]):
        print(lowest(Requirement(text)))
