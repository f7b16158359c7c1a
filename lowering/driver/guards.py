"""Checking on each call what a compilation assumed."""

from collections.abc import Callable

from msir.lowering.python.guards import Guards


class GuardFunction:
    """All guards as one Python expression, so that a call pays for one function and no loop."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        tests = " and ".join(guard.test for guard in guards.by_test.values()) or "True"
        self.holds: Callable[[], bool] = eval(f"lambda: {tests}", guards.namespace)

    def broken(self) -> list[str]:
        """The subject of each guard that no longer holds."""
        guards, namespace = self._guards.by_test.values(), self._guards.namespace
        return [guard.subject for guard in guards if not eval(guard.test, namespace)]
