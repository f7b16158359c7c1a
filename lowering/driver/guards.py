"""Checking on each call what a compilation assumed."""

from collections.abc import Callable, Iterable

from msir.lowering.python.guards import Guard, Guards

_SOURCE = """
def holds_all():
    try:
        return {tests}
    except Exception:
        # What was read without an error while compiling is gone.
        return False
"""


class GuardFunction:
    """All guards as one Python expression, so that a call pays for one function and no loop."""

    def __init__(self, guards: Guards) -> None:
        guards.release_referents()
        self._guards = guards
        self.holds = self._function(guards.by_test.values())

    def _function(self, guards: Iterable[Guard]) -> Callable[[], bool]:
        defined: dict[str, Callable[[], bool]] = {}
        tests = " and ".join(guard.test for guard in guards) or "True"
        exec(_SOURCE.format(tests=tests), self._guards.namespace, defined)
        return defined["holds_all"]

    def broken(self) -> list[str]:
        """The subject of each guard that no longer holds."""
        guards = self._guards.by_test.values()
        subjects = (guard.subject for guard in guards if not self._function([guard])())
        return [subject if isinstance(subject, str) else subject() for subject in subjects]
