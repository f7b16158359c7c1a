"""The steps of optimisers. Each formula returns the next value of all its state."""

from collections.abc import Callable
from dataclasses import replace

from msir.dialects import ge
from msir.dialects.ge.optimizers import GRADIENTS
from msir.runtime.functions.arithmetic import maximum
from msir.runtime.functions.promotion import widened
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.rules import composite

State = tuple[Tensor, ...]
Formula = Callable[..., State]


def _step(operator: type[ge.Operator]) -> Callable[[Formula], Formula]:
    """A formula receives scalars of rank 0, and computes half precision in Float32."""
    tensors = (*operator.in_place, *GRADIENTS)

    def register(formula: Formula) -> Formula:
        @composite(operator)
        def rule(node: ge.Node, var: Tensor) -> State:
            dtype = widened(var).dtype
            inputs = {
                name: (x if name in tensors else x.reshape(())).astype(dtype)
                for name, x in node.inputs.items()
            }
            return tuple(y.astype(var.dtype) for y in replace(node, inputs=inputs).call(formula))

        return formula

    return register


def _sqrt(x: Tensor) -> Tensor:
    return apply(ge.Sqrt, x)


def _average(old: Tensor, new: Tensor, decay: Tensor) -> Tensor:
    return decay * old + (1 - decay) * new


def _shrunk(x: Tensor, by: Tensor) -> Tensor:
    """Soft thresholding."""
    return apply(ge.Sign, x) * maximum(abs(x) - maximum(by, 0), 0)


@_step(ge.ApplyMomentumD)
def momentum(
    var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, momentum: Tensor, use_nesterov: bool
) -> State:
    accum = accum * momentum + grad
    return var - lr * (grad + accum * momentum if use_nesterov else accum), accum


@_step(ge.ApplyKerasMomentumD)
def keras_momentum(
    var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, momentum: Tensor, use_nesterov: bool
) -> State:
    accum = accum * momentum - lr * grad
    return var + (accum * momentum - lr * grad if use_nesterov else accum), accum


def _moments(
    m: Tensor, v: Tensor, grad: Tensor, beta1: Tensor, beta2: Tensor
) -> tuple[Tensor, Tensor]:
    return _average(m, grad, beta1), _average(v, grad * grad, beta2)


def _corrected_rate(lr: Tensor, beta1_power: Tensor, beta2_power: Tensor) -> Tensor:
    return lr * _sqrt(1 - beta2_power) / (1 - beta1_power)


@_step(ge.ApplyAdamD)
def adam(
    node: ge.Node, var: Tensor, grad: Tensor, beta1: Tensor, epsilon: Tensor, use_nesterov: bool
) -> State:
    m, v = node.call(_moments)
    direction = _average(m, grad, beta1) if use_nesterov else m
    return var - node.call(_corrected_rate) * direction / (_sqrt(v) + epsilon), m, v


@_step(ge.AmsgradStep)
def amsgrad(node: ge.Node, var: Tensor, vhat: Tensor, epsilon: Tensor) -> State:
    m, v = node.call(_moments)
    vhat = maximum(vhat, v)
    return var - node.call(_corrected_rate) * m / (_sqrt(vhat) + epsilon), m, v, vhat


@_step(ge.ApplyAdaMaxD)
def adamax(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    beta1_power: Tensor,
    lr: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    epsilon: Tensor,
    grad: Tensor,
) -> State:
    m, v = _average(m, grad, beta1), maximum(beta2 * v, abs(grad))
    return var - lr / (1 - beta1_power) * m / (v + epsilon), m, v


@_step(ge.ApplyAdadeltaD)
def adadelta(
    var: Tensor,
    accum: Tensor,
    accum_update: Tensor,
    lr: Tensor,
    rho: Tensor,
    epsilon: Tensor,
    grad: Tensor,
) -> State:
    accum = _average(accum, grad * grad, rho)
    update = _sqrt(accum_update + epsilon) / _sqrt(accum + epsilon) * grad
    return var - lr * update, accum, _average(accum_update, update * update, rho)


@_step(ge.ApplyAdagradD)
@_step(ge.AdagradV2Step)
def adagrad(
    node: ge.Node, var: Tensor, accum: Tensor, lr: Tensor, grad: Tensor, update_slots: bool
) -> State:
    accum = accum + grad * grad if update_slots else accum
    return var - lr * grad / (_sqrt(accum) + node.inputs.get("epsilon", 0)), accum


@_step(ge.ApplyAdagradDAD)
def adagrad_dual_averaging(
    gradient_accumulator: Tensor,
    gradient_squared_accumulator: Tensor,
    grad: Tensor,
    lr: Tensor,
    l1: Tensor,
    l2: Tensor,
    global_step: Tensor,
) -> State:
    total, squares = gradient_accumulator + grad, gradient_squared_accumulator + grad * grad
    var = -lr * _shrunk(total, l1 * global_step) / (l2 * global_step * lr + _sqrt(squares))
    return var, total, squares


@_step(ge.RMSPropStep)
@_step(ge.ApplyCenteredRMSPropD)
def rms_prop(
    node: ge.Node,
    var: Tensor,
    ms: Tensor,
    mom: Tensor,
    lr: Tensor,
    rho: Tensor,
    momentum: Tensor,
    epsilon: Tensor,
    grad: Tensor,
) -> State:
    ms = _average(ms, grad * grad, rho)
    mg = [_average(node.inputs["mg"], grad, rho)] if "mg" in node.inputs else []
    variance = ms - mg[0] * mg[0] if mg else ms
    mom = momentum * mom + lr * grad / _sqrt(variance + epsilon)
    return var - mom, *mg, ms, mom


@_step(ge.ApplyFtrlD)
@_step(ge.ApplyFtrlV2D)
def ftrl(
    node: ge.Node,
    var: Tensor,
    accum: Tensor,
    linear: Tensor,
    grad: Tensor,
    lr: Tensor,
    l1: Tensor,
    l2: Tensor,
    lr_power: Tensor,
) -> State:
    total = accum + grad * grad
    if "l2_shrinkage" in node.inputs:
        grad = grad + 2 * node.inputs["l2_shrinkage"] * var
    scale = total**-lr_power
    linear = linear + grad - (scale - accum**-lr_power) / lr * var
    return -_shrunk(linear, l1) / (scale / lr + 2 * l2), total, linear


@_step(ge.ApplyProximalGradientDescent)
def proximal_descent(var: Tensor, alpha: Tensor, l1: Tensor, l2: Tensor, delta: Tensor) -> State:
    return (_shrunk(var - alpha * delta, alpha * l1) / (1 + alpha * l2),)


@_step(ge.ApplyProximalAdagradD)
def proximal_adagrad(
    var: Tensor, accum: Tensor, lr: Tensor, l1: Tensor, l2: Tensor, grad: Tensor
) -> State:
    accum = accum + grad * grad
    return *proximal_descent(var, lr / _sqrt(accum), l1, l2, grad), accum


def _agreement(m: Tensor, sign_decay: Tensor, beta: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    m = _average(m, grad, beta)
    return m, sign_decay * apply(ge.Sign, grad) * apply(ge.Sign, m)


@_step(ge.ApplyAddSignD)
def add_sign(node: ge.Node, var: Tensor, lr: Tensor, alpha: Tensor, grad: Tensor) -> State:
    m, agreement = node.call(_agreement)
    return var - lr * (alpha + agreement) * grad, m


@_step(ge.ApplyPowerSignD)
def power_sign(node: ge.Node, var: Tensor, lr: Tensor, logbase: Tensor, grad: Tensor) -> State:
    m, agreement = node.call(_agreement)
    return var - lr * apply(ge.Exp, logbase * agreement) * grad, m
