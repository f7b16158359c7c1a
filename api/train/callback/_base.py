"""The base class of callbacks, and the context that they receive."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import numpy as np

from msir.runtime.tensor import Tensor

__all__ = ["Callback", "LambdaCallback", "RunContext"]


class Progress(dict[str, Any]):
    """The state of a run, by key or by attribute."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a run has no '{name}' at this point; it has {', '.join(self)}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def step_in_epoch(progress: Progress) -> int:
    return int((progress.cur_step_num - 1) % progress.batch_num + 1)


def loss_of(progress: Progress) -> Any:
    """The mean of the last step's first output."""
    outputs = progress.net_outputs
    loss = outputs[0] if isinstance(outputs, tuple | list) else outputs
    return float(np.mean(loss.asnumpy() if isinstance(loss, Tensor) else loss))


class RunContext:
    """What a callback gets: the state of the run, and a way to stop it."""

    def __init__(self, original_args: Any) -> None:
        self._progress, self._stop_requested = original_args, False

    def original_args(self) -> Any:
        return self._progress

    def request_stop(self) -> None:
        self._stop_requested = True

    def get_stop_requested(self) -> bool:
        return self._stop_requested


def _hook(general: str) -> Callable[["Callback", RunContext], None]:
    return lambda self, run_context: getattr(self, general)(run_context)


class Callback:
    """Override `on_train_*` or `on_eval_*`. By default `on_train_begin` calls `begin`, and so on."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Release whatever the run needed, however it ended."""

    def begin(self, run_context: RunContext) -> None:
        """Does nothing by default, like the other five generic hooks."""

    epoch_begin = step_begin = step_end = epoch_end = end = begin

    on_train_begin = on_eval_begin = _hook("begin")
    on_train_epoch_begin = on_eval_epoch_begin = _hook("epoch_begin")
    on_train_step_begin = on_eval_step_begin = _hook("step_begin")
    on_train_step_end = on_eval_step_end = _hook("step_end")
    on_train_epoch_end = on_eval_epoch_end = _hook("epoch_end")
    on_train_end = on_eval_end = _hook("end")


class LambdaCallback(Callback):
    """Takes a function of the RunContext for any of the `on_train_*` and `on_eval_*` methods."""

    def __init__(self, **hooks: Callable[[RunContext], Any] | None) -> None:
        for name, hook in hooks.items():
            if not (name.startswith("on_") and hasattr(Callback, name)):
                raise TypeError(f"a Callback has no method '{name}'")
            if hook is not None:
                setattr(self, name, hook)


# Training loops that drive callbacks themselves use these, which are private in MindSpore.
_InternalCallbackParam = Progress


def _set_cur_net(net: Any) -> None:
    """MindSpore copies this network's weights from the device before it saves. They are here."""


class _CallbackManager(Callback):
    """Several Callbacks as one."""

    def __init__(self, callbacks: Callback | Sequence[Callback] | None) -> None:
        self._callbacks = [callbacks] if isinstance(callbacks, Callback) else list(callbacks or ())
        self._entered = ExitStack()
        for name, member in vars(Callback).items():
            if callable(member) and not name.startswith("_"):
                setattr(self, name, partial(self._tell, name))

    def _tell(self, name: str, run_context: RunContext) -> None:
        for callback in self._callbacks:
            getattr(callback, name)(run_context)

    def __enter__(self) -> Self:
        for callback in self._callbacks:
            self._entered.enter_context(callback)
        return self

    def __exit__(self, *error: Any) -> None:
        self._entered.__exit__(*error)
