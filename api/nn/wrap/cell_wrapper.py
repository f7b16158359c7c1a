"""A network with its loss, its gradients, or one step of its training."""

from collections.abc import Callable, Sequence
from typing import Any

from msir.common import Parameter, ParameterTuple, Tensor, float32
from msir.common._autodiff import ALL, Form, Gradient, checked_weights
from msir.common._names import unsupported
from msir.common._recording import Recording
from msir.context import ParallelMode, get_auto_parallel_context
from msir.lowering.driver.declarations import Declarations, declarations_of
from msir.nn.cell import Cell
from msir.nn.layer.basic import Identity
from msir.nn.wrap.grad_reducer import DistributedGradReducer
from msir.ops.composite._grad import GradOperation
from msir.runtime.distributed.launch import process_count
from msir.runtime.distributed.world import group_size
from msir.runtime.functions.creation import ones_like
from msir.runtime.parameter import check_storable
from msir.runtime.tensor.graph import call
from msir.runtime.tensor.trees import map_tensors, tensors_in

__all__ = [
    "ForwardValueAndGrad",
    "ParameterUpdate",
    "PipelineCell",
    "TrainOneStepCell",
    "WithEvalCell",
    "WithGradCell",
    "WithLossCell",
]


(PipelineCell,) = unsupported("PipelineCell", "there is one device; use boost.GradientAccumulation")


def _in_float32(values: Any) -> Any:
    return map_tensors(lambda x: x.astype(float32) if x.dtype.is_inexact else x, values)


def _data_and_label(network: Any, loss_fn: Any) -> Declarations:
    """The data is the network's first argument, and the label is the loss's second."""
    found = [d for d in declarations_of(network) if d.position == 0]
    found += [d for d in declarations_of(loss_fn) if d.position == 1]
    return [d._replace(name="label" if d.position else "data") for d in found]


class WithLossCell(Cell):
    """`loss_fn(backbone(data), label)`."""

    def __init__(self, backbone: Cell, loss_fn: Callable[..., Any]) -> None:
        super().__init__(auto_prefix=False)
        self._backbone, self._loss_fn = backbone, loss_fn

    @property
    def backbone_network(self) -> Cell:
        return self._backbone

    def _msir_inner_declarations(self) -> Declarations:
        return _data_and_label(self._backbone, self._loss_fn)

    def construct(self, data: Any, label: Any) -> Any:
        return call(self._loss_fn, call(self._backbone, data), label)


class _VirtualDatasetCell(Cell):
    """Gives each device its share of a batch, which for one device is all of it."""

    def __init__(self, backbone: Cell) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone

    def construct(self, *inputs: Any) -> Any:
        return call(self._backbone, *inputs)


class WithEvalCell(Cell):
    """Gives the loss, the network's outputs and the label."""

    def __init__(
        self, network: Cell, loss_fn: Callable[..., Any], add_cast_fp32: bool = False
    ) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn, self.add_cast_fp32 = network, loss_fn, add_cast_fp32

    def _msir_inner_declarations(self) -> Declarations:
        return _data_and_label(self._network, self._loss_fn)

    def construct(self, data: Any, label: Any) -> tuple[Any, Any, Any]:
        outputs = call(self._network, data)
        if self.add_cast_fp32:
            outputs, label = _in_float32((outputs, label))
        return call(self._loss_fn, outputs, label), outputs, label


class WithGradCell(Cell):
    """Gives the gradients of the network's trainable Parameters."""

    def __init__(
        self, network: Cell, loss_fn: Callable[..., Any] | None = None, sens: Any = None
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.loss_fn, self.sens = network, loss_fn, sens
        self.weights = ParameterTuple(network.trainable_params())
        self.grad = GradOperation(get_by_list=True, sens_param=sens is not None)
        self.network_with_loss = network if loss_fn is None else WithLossCell(network, loss_fn)

    def construct(self, *inputs: Any) -> Any:
        sens = () if self.sens is None else (self.sens,)
        return self.grad(self.network_with_loss, self.weights)(*inputs, *sens)


class ForwardValueAndGrad(Cell):
    """Gives the network's result beside what `GradOperation` would give."""

    def __init__(
        self,
        network: Callable[..., Any],
        weights: Any = None,
        get_all: bool = False,
        get_by_list: bool = False,
        sens_param: bool = False,
    ) -> None:
        super().__init__(auto_prefix=False)
        if get_by_list and weights is None:
            raise TypeError("with get_by_list, ForwardValueAndGrad needs weights")
        self.network = network
        by_default = None if get_by_list else 0
        self._gradient = Gradient(
            network,
            ALL if get_all else by_default,
            checked_weights(weights) if get_by_list else None,
            Form(with_value=True, with_sens=sens_param),
        )

    def construct(self, *inputs: Any) -> Any:
        return self._gradient(*inputs)


class ParameterUpdate(Cell):
    """Stores its input in `param`."""

    def __init__(self, param: Parameter) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(param, Parameter):
            raise TypeError(f"ParameterUpdate needs a Parameter, got {type(param).__name__}")
        self._param = param

    def construct(self, x: Tensor) -> Tensor:
        check_storable(x, self._param)
        self._param.set_data(x)
        return x


class TrainOneStepCell(Cell):
    """Runs `network` for its loss, and `optimizer` on the gradients, scaled by `sens`."""

    def __init__(
        self, network: Cell, optimizer: Any, sens: float | None = None, return_grad: bool = False
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.weights = network, optimizer, optimizer.parameters
        self.sens, self.return_grad = 1.0 if sens is None else sens, return_grad
        # Subclasses that write their own construct expect these.
        self.grad = GradOperation(get_by_list=True, sens_param=True)
        self.grad_no_sens = GradOperation(get_by_list=True)
        self.parallel_mode = get_auto_parallel_context("parallel_mode")
        self.reducer_flag = self.parallel_mode == ParallelMode.DATA_PARALLEL and group_size() > 1
        self.mean = self.reducer_flag and get_auto_parallel_context("gradients_mean")
        self.degree = group_size() if self.reducer_flag else 1
        self.grad_reducer: Cell = Identity()
        if self.reducer_flag or process_count() == 1:
            self.grad_reducer = DistributedGradReducer(self.weights, self.mean)

    def _msir_inner_declarations(self) -> Declarations:
        return declarations_of(self.network)

    def _loss_and_gradients(
        self, inputs: Sequence[Any], scale: Any
    ) -> tuple[Any, tuple[Tensor, ...]]:
        recording = Recording(self.network, inputs, {}, (), self.weights)
        seeds = [(ones_like(y) * scale).astype(y.dtype) for y in tensors_in(recording.outputs)]
        return recording.value, call(self.grad_reducer, recording.pull(seeds)[1])

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = self._loss_and_gradients(inputs, self.sens)
        call(self.optimizer, gradients)
        if self.return_grad:
            return loss, {weight.name: dw for weight, dw in zip(self.weights, gradients)}
        return loss
