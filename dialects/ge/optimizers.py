"""The steps of optimisers, by TensorFlow's formulas. Each output is the next value of its input.

They take floats only. Each input that is neither state nor the gradient has one element.
"""

from collections.abc import Sequence
from typing import ClassVar

from msir.dialects import dtypes as t
from msir.dialects.dtypes import Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_shape
from msir.dialects.ge.operator import Node, Operator
from msir.dialects.ge.prototype import Attr, Input, Output

__all__ = [
    "AdagradV2Step",
    "AmsgradStep",
    "ApplyAdaMaxD",
    "ApplyAdadeltaD",
    "ApplyAdagradD",
    "ApplyAdagradDAD",
    "ApplyAdamD",
    "ApplyAddSignD",
    "ApplyCenteredRMSPropD",
    "ApplyFtrlD",
    "ApplyFtrlV2D",
    "ApplyKerasMomentumD",
    "ApplyMomentumD",
    "ApplyPowerSignD",
    "ApplyProximalAdagradD",
    "ApplyProximalGradientDescent",
    "RMSPropStep",
]

GRADIENTS = ("grad", "delta")

_LOCKING = Attr("use_locking", Kind.BOOL, False)
_NESTEROV = Attr("use_nesterov", Kind.BOOL, False)
_UPDATE_SLOTS = Attr("update_slots", Kind.BOOL, True)


def _ports(state: str, others: str) -> tuple[Sequence[Input], Sequence[Output]]:
    inputs = [
        Input(name, t.INDEX) if name == "global_step" else Input(name, t.ANY_FLOAT, symbol="T")
        for name in f"{state} {others}".split()
    ]
    return inputs, [Output(name, t.ANY_FLOAT) for name in state.split()]


def _with_any_scalars(state: str, others: str) -> tuple[Sequence[Input], Sequence[Output]]:
    """A variant gives some scalars as Float32 attributes, whatever the dtype of the state."""
    inputs, outputs = _ports(state, others)
    tensors = (*state.split(), *GRADIENTS)
    return [x if x.name in tensors else Input(x.name, t.ANY_FLOAT) for x in inputs], outputs


class Optimizer(Operator):
    attrs: ClassVar[Sequence[Attr]] = (_LOCKING,)

    @staticmethod
    def infer(node: Node, var: Spec) -> list[Spec]:
        for port, spec in node.wired():
            if port.name in (*node.operator.in_place, *GRADIENTS):
                check_shape(port.name, spec.shape, var.shape)
            elif spec.size != 1:
                raise ValueError(f"needs one element for '{port.name}', got shape {spec.shape}")
        return [var] * len(node.operator.outputs)


class ApplyMomentumD(Optimizer):
    """`accum = accum * momentum + grad`, and `var -= lr * accum`."""

    inputs, outputs = _ports("var accum", "lr grad momentum")
    attrs = (_NESTEROV, _LOCKING)


class ApplyKerasMomentumD(Optimizer):
    """`accum = accum * momentum - lr * grad`, and `var += accum`."""

    inputs, outputs = _ports("var accum", "lr grad momentum")
    attrs = (_LOCKING, _NESTEROV)


class ApplyAdamD(Optimizer):
    """Adam, with the bias correction in the rate, so that `epsilon` is added to `sqrt(v)` itself."""

    inputs, outputs = _ports("var m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad")
    attrs = (_LOCKING, _NESTEROV)


class AmsgradStep(Optimizer):
    """ApplyAdamWithAmsgrad with all its state as outputs: Adam on `vhat`, the greatest `v` so far."""

    inputs, outputs = _with_any_scalars(
        "var m v vhat", "beta1_power beta2_power lr beta1 beta2 epsilon grad"
    )
    portable = False


class ApplyAdaMaxD(Optimizer):
    """Adam with `v = max(beta2 * v, abs(grad))` in place of the root of the second moment."""

    inputs, outputs = _ports("var m v", "beta1_power lr beta1 beta2 epsilon grad")


class ApplyAdadeltaD(Optimizer):
    """Adadelta, with `epsilon` under both roots."""

    inputs, outputs = _ports("var accum accum_update", "lr rho epsilon grad")


class ApplyAdagradD(Optimizer):
    """`accum += grad ** 2` if `update_slots`, and `var -= lr * grad / sqrt(accum)`."""

    inputs, outputs = _ports("var accum", "lr grad")
    attrs = (_UPDATE_SLOTS, _LOCKING)


class AdagradV2Step(Optimizer):
    """ApplyAdagradV2 with all its state as outputs: Adagrad, with `epsilon` added to the root."""

    inputs, outputs = _with_any_scalars("var accum", "lr epsilon grad")
    attrs = (_UPDATE_SLOTS, _LOCKING)
    portable = False


class ApplyAdagradDAD(Optimizer):
    """Adagrad by dual averaging, with L1 and L2 regularisation."""

    inputs, outputs = _ports(
        "var gradient_accumulator gradient_squared_accumulator", "grad lr l1 l2 global_step"
    )


class RMSPropStep(Optimizer):
    """ApplyRMSProp with all its state as outputs. `epsilon` is under the root."""

    inputs, outputs = _with_any_scalars("var ms mom", "lr rho momentum epsilon grad")
    portable = False


class ApplyCenteredRMSPropD(Optimizer):
    """RMSProp that divides by the root of `ms - mg ** 2 + epsilon`, where `mg` is the mean gradient."""

    inputs, outputs = _ports("var mg ms mom", "lr rho momentum epsilon grad")


class ApplyFtrlD(Optimizer):
    """FTRL-proximal."""

    inputs, outputs = _ports("var accum linear", "grad lr l1 l2 lr_power")


class ApplyFtrlV2D(Optimizer):
    """FTRL-proximal, in which `linear` gains `2 * l2_shrinkage * var` too."""

    inputs, outputs = _ports("var accum linear", "grad lr l1 l2 l2_shrinkage lr_power")


class ApplyProximalGradientDescent(Optimizer):
    """A step of gradient descent, and then the proximal step of L1 and L2 regularisation."""

    inputs, outputs = _ports("var", "alpha l1 l2 delta")


class ApplyProximalAdagradD(Optimizer):
    """ApplyProximalGradientDescent at Adagrad's rate."""

    inputs, outputs = _ports("var accum", "lr l1 l2 grad")


class ApplyAddSignD(Optimizer):
    """`var -= lr * (alpha + sign_decay * sign(grad) * sign(m)) * grad`, for the moving average `m`."""

    inputs, outputs = _ports("var m", "lr alpha sign_decay beta grad")


class ApplyPowerSignD(Optimizer):
    """`var -= lr * exp(logbase * sign_decay * sign(grad) * sign(m)) * grad`."""

    inputs, outputs = _ports("var m", "lr logbase sign_decay beta grad")
