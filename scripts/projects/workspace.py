"""How a project is declared, run in its scratch copy, and judged."""

import math
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

NUMBER = r"([-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|nan|inf))"


class Failure(Exception):
    """A project did not do what it should."""


@dataclass
class Workspace:
    """A scratch copy of a project, which is the working directory of its commands."""

    folder: Path
    checkout: Path
    runner: Path
    reference: Path | None
    pytorch: Path | None
    timeout: float
    environment: dict[str, str] = field(default_factory=dict)
    """Variables that the following commands get beside ours."""

    def run(self, *command: object, runner: Path | None = None, **options: object) -> str:
        """Run a script and return its output. A keyword `a=b` is the option `--a=b`."""
        words = [str(runner or self.runner), *map(str, command)]
        words += [f"--{name}={value}" for name, value in options.items()]
        try:
            process = subprocess.run(
                words,
                cwd=self.folder,
                env=os.environ | self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"{shlex.join(words)} took more than {self.timeout:g} s") from None
        with (self.folder / "commands.log").open("a", encoding="utf-8") as log:
            log.write(f"$ {shlex.join(words)}\n{process.stdout}\n")
        if process.returncode:
            tail = "\n    ".join(process.stdout.splitlines()[-12:])
            raise Failure(f"{command[0]} ended with status {process.returncode}\n    {tail}")
        return process.stdout

    def evaluate(
        self, pattern: str, /, *command: object, tolerance: float = 1e-3, **options: object
    ) -> float:
        """Run a script and return the last figure that follows `pattern` in its output.

        The reference, if there is one, runs it too, on the same checkpoint and data.
        """
        figure = figures(pattern, self.run(*command, **options))[-1]
        if self.reference:
            expected = figures(pattern, self.run(*command, runner=self.reference, **options))[-1]
            if not math.isclose(figure, expected, rel_tol=tolerance):
                raise Failure(f"{command[0]} gives {figure}, but {expected} on the reference")
        return figure

    def newest(self, pattern: str = "**/*.ckpt") -> Path:
        """The file that was written last, of those that match."""
        found = list(self.folder.glob(pattern))
        if not found:
            raise Failure(f"no file matches {pattern}")
        return max(found, key=lambda path: path.stat().st_mtime_ns)

    def configure(self, name: str, /, **settings: object) -> Path:
        """Copy a YAML config file with other values, for settings that options cannot reach."""
        import yaml

        first, *others = yaml.safe_load_all((self.folder / name).read_text(encoding="utf-8"))
        if unknown := settings.keys() - first.keys():
            raise Failure(f"{name} has no setting {', '.join(unknown)}")
        changed = {key: str(v) if isinstance(v, Path) else v for key, v in settings.items()}
        path = self.folder / f"small_{Path(name).name}"
        path.write_text(yaml.safe_dump_all([first | changed, *others]), encoding="utf-8")
        return path


@dataclass(frozen=True)
class Project:
    name: str
    repository: str
    folder: str
    check: Callable[[Workspace], str]
    """Runs the project, and returns a summary of its figures or raises Failure."""


def project(repository: str, folder: str = ".") -> Callable[[Callable[[Workspace], str]], Project]:
    """Declare the project in `folder` of a repository. It takes the function's name."""
    return lambda check: Project(check.__name__, repository, folder, check)


def figures(pattern: str, output: str) -> list[float]:
    """The numbers that follow a regular expression. There must be some, and all are finite."""
    # NumPy 2 prints a scalar inside a dict as np.float32(0.5).
    numbers = re.findall(rf"(?:{pattern})\s*(?:np\.\w+\()?{NUMBER}", output)
    found = [float(number) for number in numbers]
    if not found:
        raise Failure(f"the output has no number after {pattern!r}")
    if not all(map(math.isfinite, found)):
        raise Failure(f"the numbers after {pattern!r} are not all finite: {found}")
    return found


def falling(losses: Sequence[float], to: float = 0.9) -> str:
    """Check that the last quarter of the losses averages less than `to` times the first."""
    count = max(len(losses) // 4, 1)
    first, last = fmean(losses[:count]), fmean(losses[-count:])
    summary = f"loss {first:.3g} to {last:.3g}"
    if not last < to * first:
        raise Failure(f"{summary}, which is not below {to:g} of its start")
    return summary


def at_least(name: str, figure: float, bound: float) -> str:
    if not figure >= bound:
        raise Failure(f"{name} is {figure:.4g}, which is below {bound:g}")
    return f"{name} {figure:.4g}"
