"""Run real MindSpore projects unmodified, on small generated data.

    python scripts/check_projects.py CHECKOUTS [PROJECT ...]

CHECKOUTS holds a clone of each repository, under the repository's name. docs/projects.md lists
them. Every module of scripts/projects/ may declare projects.
"""

import argparse
import importlib
import pkgutil
import shutil
import sys
import tempfile
import time
from fnmatch import fnmatch
from pathlib import Path

import projects
from projects.workspace import Failure, Project, Workspace


def declared_projects() -> list[Project]:
    modules = pkgutil.iter_modules(projects.__path__, "projects.")
    members = [vars(importlib.import_module(module.name)).values() for module in modules]
    return [member for values in members for member in values if isinstance(member, Project)]


def executable(name: str) -> Path:
    # A virtual environment's python is a link, and following it would leave the environment.
    found = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if found is None:
        raise argparse.ArgumentTypeError(f"{name} is not an executable")
    return Path(found).absolute()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkouts", type=Path, help="the folder that holds the repositories")
    parser.add_argument(
        "patterns", nargs="*", metavar="project", help="a name, or a pattern such as 'models/*'"
    )
    parser.add_argument(
        "--runner", type=executable, default="ms-run", help="ms-run, or a python with MindSpore"
    )
    parser.add_argument(
        "--reference",
        type=executable,
        help="a python with MindSpore, which repeats each evaluation and must get the same figures",
    )
    parser.add_argument(
        "--pytorch", type=executable, help="a python with PyTorch and transformers, for mindone"
    )
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave the logs there")
    parser.add_argument("--timeout", type=float, default=900, help="seconds for each command")
    options = parser.parse_args()
    known = declared_projects()
    options.projects = [] if options.patterns else known
    for pattern in options.patterns:
        found = [
            p for p in known if pattern == p.name or fnmatch(f"{p.repository}/{p.name}", pattern)
        ]
        if not found:
            parser.error(
                f"no project matches {pattern}; there are {' '.join(p.name for p in known)}"
            )
        options.projects += found
    return options


def check(project: Project, scratch: Path, options: argparse.Namespace) -> str:
    checkout = options.checkouts.absolute() / project.repository
    source = checkout / project.folder
    if not source.is_dir():
        raise Failure(f"{source} is not a folder")
    folder = Path(tempfile.mkdtemp(prefix=f"{project.name}-", dir=scratch))
    shutil.copytree(source, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
    work = Workspace(
        folder, checkout, options.runner, options.reference, options.pytorch, options.timeout
    )
    return project.check(work)


def main() -> int:
    options = parse_options()
    passed = 0
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.keep or Path(temporary)).absolute()
        scratch.mkdir(parents=True, exist_ok=True)
        for project in options.projects:
            start = time.monotonic()
            try:
                outcome = f"ok: {check(project, scratch, options)}"
                passed += 1
            except Failure as failure:
                outcome = f"FAILED: {failure}"
            print(f"{project.name:20} {time.monotonic() - start:4.0f} s  {outcome}", flush=True)
    print(f"{passed} of {len(options.projects)} projects")
    return passed != len(options.projects)


if __name__ == "__main__":
    sys.exit(main())
