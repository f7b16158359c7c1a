"""MindSpore's private class for the result of an operator that is still running."""

from msir.common._names import Unsupported


class StubTensor(Unsupported):
    """Libraries test for it with `isinstance`. Nothing in msir is one."""

    advice = "every result is a Tensor"
