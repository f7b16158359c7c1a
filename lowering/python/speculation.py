"""How a speculative evaluation reports that it must be redone with more constants.

Rolling a loop is speculative: it turns the loop's index and the numbers that it carries into
run-time values, although the program may need them at compile time.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msir.dialects.diagnostics import is_refusal


class NeedsConstant(Exception):
    """The speculation failed, because it left to run time what must be a compile-time constant.

    The user never sees this exception. If the program is at fault, evaluating it again without
    the speculation raises the same refusal.
    """


@contextmanager
def refusals_need_constants(is_speculative: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Turn a refusal into NeedsConstant, and let every other error propagate.

    Any refusal may be the speculation's fault: a static operand, a shape that changes between
    iterations and a division inside `try` are all accepted once the loop is unrolled. So is a
    cyclic container, which exhausts the stack when it is abstracted.
    """
    try:
        yield
    except Exception as error:
        if is_speculative() and (is_refusal(error) or isinstance(error, RecursionError)):
            raise NeedsConstant from error
        raise
