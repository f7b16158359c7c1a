"""The loops of training and of evaluation."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from msir import nn
from msir.common import Tensor
from msir.common._names import refuse_options
from msir.common.api import jit
from msir.context import get_auto_parallel_context
from msir.lowering.driver.attached import attached_to
from msir.nn.metrics import Loss, Metric, get_metric_fn
from msir.nn.wrap import TrainOneStepWithLossScaleCell, WithEvalCell, WithLossCell
from msir.nn.wrap.grad_reducer import _broadcast_if_asked
from msir.runtime.settings import GRAPH_MODE, settings
from msir.train.amp import _check_boost, auto_mixed_precision, build_train_network
from msir.train.callback._base import Callback, Progress, RunContext, loss_of
from msir.train.dataset_helper import batches_of, epochs_of, length_of

__all__ = ["Model"]

Callbacks = Callback | Sequence[Callback] | None


class _Run(RunContext):
    def __init__(
        self, progress: Progress, callbacks: Sequence[Any], is_nested: bool = False
    ) -> None:
        super().__init__(progress)
        self.callbacks, self._is_nested = callbacks, is_nested

    def tell(self, event: str) -> None:
        name = f"on_{self._progress.mode}_{event}"
        for callback in self.callbacks:
            hook = getattr(callback, name)
            # A `step_end` that was written for training must not be called for validation steps.
            if not (self._is_nested and getattr(hook, "__func__", None) is getattr(Callback, name)):
                hook(self)


@contextmanager
def _entered(callbacks: Callbacks) -> Iterator[list[Any]]:
    listed = [callbacks] if isinstance(callbacks, Callback) else list(callbacks or ())
    with ExitStack() as stack:
        for callback in listed:
            if not isinstance(callback, Callback):
                raise TypeError(f"callbacks must be Callbacks, got {type(callback).__name__}")
            stack.enter_context(callback)
        yield listed


def _validated_epochs(frequency: int | Sequence[int], last: int) -> Sequence[int]:
    if not isinstance(frequency, int):
        return frequency
    if frequency < 1:
        raise ValueError(f"valid_frequency must be positive, got {frequency}")
    return range(frequency, last + 1, frequency)


def _step(network: Any) -> Any:
    """Passes act on graphs alone, so while `set_context` has some, a step is compiled in any mode."""
    if not settings.passes or settings.mode == GRAPH_MODE or not isinstance(network, nn.Cell):
        return network
    compiled = attached_to(network)
    assert compiled is not None
    if _step not in compiled:
        compiled[_step] = jit(network, jit_config=network._msir_jit_config)
    return compiled[_step]


def _metrics(metrics: Any) -> dict[str, Metric]:
    if isinstance(metrics, Mapping) and all(isinstance(m, Metric) for m in metrics.values()):
        return dict(metrics)
    if not isinstance(metrics, set | None):
        raise TypeError("metrics must be a dict of Metrics, or a set of their names")
    return {name: get_metric_fn(name) for name in sorted(metrics or ())}


class Model:
    """A network with its loss, optimizer and metrics. In graph mode each step is one graph.

    Without `loss_fn` the network gives the loss, and without `optimizer` it is the whole step.
    `eval_indexes` says which outputs of `eval_network` are the loss, the prediction and the label.
    """

    def __init__(
        self,
        network: nn.Cell,
        loss_fn: Any = None,
        optimizer: Any = None,
        metrics: Any = None,
        eval_network: nn.Cell | None = None,
        eval_indexes: Sequence[int] | None = None,
        amp_level: str = "O0",
        boost_level: str = "O0",
        **kwargs: Any,
    ) -> None:
        self._loss_fn, self._optimizer, self._metrics = loss_fn, optimizer, _metrics(metrics)
        self._network = auto_mixed_precision(network, amp_level)
        self.predict_network = self._network
        self._scale_manager = kwargs.get("loss_scale_manager")
        self.train_network = self._network
        if optimizer is not None:
            self.train_network = build_train_network(
                network, optimizer, loss_fn, amp_level, boost_level, **kwargs
            )
        else:
            _check_boost(boost_level, kwargs.pop("boost_config_dict", None))
            refuse_options("a Model without an optimizer", **kwargs)
            if loss_fn is not None:
                self.train_network = WithLossCell(self._network, loss_fn)
        if eval_indexes is not None and len(eval_indexes) != 3:
            raise ValueError(f"eval_indexes must hold three positions, got {eval_indexes!r}")
        if eval_network is None and loss_fn is not None:
            eval_network = WithEvalCell(self._network, loss_fn, add_cast_fp32=amp_level == "auto")
            eval_indexes = 0, 1, 2
        if eval_network is None and self._metrics:
            raise ValueError("metrics need a loss_fn or an eval_network")
        self.eval_network, self._eval_indexes = eval_network, eval_indexes
        self._is_training = False

    @property
    def _train_network(self) -> nn.Cell:
        """Programs read it by this name, which is private in MindSpore."""
        return self.train_network

    @_train_network.setter
    def _train_network(self, network: nn.Cell) -> None:
        self.train_network = network

    def build(
        self,
        train_dataset: Any = None,
        valid_dataset: Any = None,
        sink_size: int = -1,
        epoch: int = 1,
        sink_mode: bool = True,
    ) -> None:
        """In graph mode, compile the steps ahead of time for the first batch of each dataset."""
        if valid_dataset is not None:
            self._check_metrics()
        steps = (self.eval_network, valid_dataset, False), (self.train_network, train_dataset, True)
        for network, dataset, is_training in steps if settings.mode == GRAPH_MODE else ():
            if dataset is not None and network is not None:
                self._set_train(network, is_training).compile(*next(batches_of(dataset)))

    def _set_train(self, network: nn.Cell, mode: bool) -> nn.Cell:
        self._is_training = mode
        return network.set_train(mode)

    def _progress(self, mode: str, dataset: Any, callbacks: list[Any]) -> Progress:
        return Progress(
            mode=mode,
            network=self._network,
            train_network=self.train_network,
            eval_network=self.eval_network,
            loss_fn=self._loss_fn,
            optimizer=self._optimizer,
            list_callback=callbacks,
            batch_num=length_of(dataset),
            cur_epoch_num=0,
            cur_step_num=0,
            dataset_sink_mode=False,
            parallel_mode=get_auto_parallel_context("parallel_mode"),
            device_number=get_auto_parallel_context("device_num"),
        )

    def train(
        self,
        epoch: int,
        train_dataset: Any,
        callbacks: Callbacks = None,
        dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """Train until epoch number `epoch`. In sink mode, a `sink_size` is the length of an epoch."""
        self.fit(
            epoch,
            train_dataset,
            callbacks=callbacks,
            dataset_sink_mode=dataset_sink_mode,
            sink_size=sink_size,
            initial_epoch=initial_epoch,
        )

    def fit(
        self,
        epoch: int,
        train_dataset: Any,
        valid_dataset: Any = None,
        valid_frequency: int | Sequence[int] = 1,
        callbacks: Callbacks = None,
        dataset_sink_mode: bool = False,
        valid_dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """As `train`, evaluating after every `valid_frequency` epochs, or after those that it lists."""
        if not 0 <= initial_epoch < epoch:
            raise ValueError(f"epoch must be above initial_epoch, got {epoch} and {initial_epoch}")
        if valid_dataset is not None:
            self._check_metrics()
        epoch_length = sink_size if dataset_sink_mode and sink_size > 0 else None
        epochs = zip(range(initial_epoch + 1, epoch + 1), epochs_of(train_dataset, epoch_length))
        validated = _validated_epochs(valid_frequency, epoch)
        with _entered(callbacks) as listed:
            progress = self._progress("train", train_dataset, listed)
            progress.update(
                epoch_num=epoch - initial_epoch,
                train_dataset=train_dataset,
                valid_dataset=valid_dataset,
                batch_num=epoch_length or progress.batch_num,
            )
            run = _Run(progress, listed)
            _broadcast_if_asked(self.train_network.get_parameters())
            self._set_train(self.train_network, True)
            run.tell("begin")
            for number, batches in epochs:
                progress.cur_epoch_num = number
                for stale in ("metrics", "eval_results"):
                    progress.pop(stale, None)
                run.tell("epoch_begin")
                self._train_epoch(run, batches)
                if valid_dataset is not None and number in validated:
                    results = self._evaluate(valid_dataset, listed, is_nested=True)
                    progress.update(metrics=results.metrics, eval_results=results.eval_results)
                run.tell("epoch_end")
                if run.get_stop_requested():
                    break
            run.tell("end")

    def _train_epoch(self, run: _Run, batches: Iterator[list[Tensor]]) -> None:
        progress = run.original_args()
        for batch in batches:
            if self._loss_fn is not None and len(batch) != 2:
                raise ValueError(
                    f"with a loss_fn, a batch must be data and a label, got {len(batch)} column(s)"
                )
            progress.cur_step_num += 1
            progress.train_dataset_element = batch
            run.tell("step_begin")
            # Only this Model's own evaluation is undone, so a mode that a callback chose stays.
            if not self._is_training:
                self._set_train(self.train_network, True)
            progress.net_outputs = _step(self.train_network)(*batch)
            if self._scale_manager and isinstance(
                self.train_network, TrainOneStepWithLossScaleCell
            ):
                _, overflow, _ = progress.net_outputs
                self._scale_manager.update_loss_scale(bool(overflow))
            run.tell("step_end")
            if run.get_stop_requested():
                return

    def _check_metrics(self) -> None:
        if not self._metrics:
            raise ValueError("evaluating needs a Model with metrics")

    def eval(
        self, valid_dataset: Any, callbacks: Callbacks = None, dataset_sink_mode: bool = False
    ) -> dict[str, Any]:
        """Each metric over the dataset, by name."""
        self._check_metrics()
        with _entered(callbacks) as listed:
            return dict(self._evaluate(valid_dataset, listed).metrics)

    def _evaluate(self, dataset: Any, callbacks: list[Any], is_nested: bool = False) -> Progress:
        assert self.eval_network is not None
        progress = self._progress("eval", dataset, callbacks)
        progress.update(epoch_num=1, cur_epoch_num=1, valid_dataset=dataset)
        run, losses = _Run(progress, callbacks, is_nested), []
        self._set_train(self.eval_network, False)
        for metric in self._metrics.values():
            metric.clear()
        run.tell("begin")
        run.tell("epoch_begin")
        for batch in batches_of(dataset):
            progress.cur_step_num += 1
            progress.eval_dataset_element = batch
            run.tell("step_begin")
            progress.net_outputs = outputs = _step(self.eval_network)(*batch)
            outputs = outputs if isinstance(outputs, tuple | list) else (outputs,)
            if self._eval_indexes is not None:
                outputs = [outputs[at] for at in self._eval_indexes]
                losses.append(loss_of(Progress(net_outputs=outputs)))
            for metric in self._metrics.values():
                metric.update(*self._inputs_of(metric, outputs))
            run.tell("step_end")
            if run.get_stop_requested():
                break
        progress.metrics = {name: metric.eval() for name, metric in self._metrics.items()}
        progress.eval_results = dict(progress.metrics)
        if losses:
            progress.eval_results["eval_loss"] = sum(losses) / len(losses)
        run.tell("epoch_end")
        run.tell("end")
        return progress

    def _inputs_of(self, metric: Metric, outputs: Sequence[Any]) -> Sequence[Any]:
        if self._eval_indexes is None:
            return outputs
        loss, prediction, label = outputs
        return (loss,) if isinstance(metric, Loss) else (prediction, label)

    def predict(self, *predict_data: Any) -> Any:
        """The network's outputs, with training switched off."""
        return _step(self._set_train(self.predict_network, False))(*predict_data)
