"""Seeded fuzzers. Each module has `check(seed)`, which raises a `Fault` for what it finds."""


class Fault(AssertionError):
    """`kind` is equal for faults that probably share a cause; `sample` shows this one."""

    def __init__(self, kind, sample):
        super().__init__(f"{kind}\n{sample}")
        self.kind, self.sample = kind, sample


def origin(error):
    """The type of an exception, and the function that raised it."""
    trace = error.__traceback__
    while trace.tb_next:
        trace = trace.tb_next
    code = trace.tb_frame.f_code
    return f"{type(error).__name__} in {'/'.join(code.co_filename.split('/')[-2:])}:{code.co_name}"
