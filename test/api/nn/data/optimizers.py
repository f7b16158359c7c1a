"""Four steps of each optimizer, and the rates of each schedule."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from recording import floats, record

SHAPES = {"weight": (2, 16), "bias": (3,), "gamma": (2,)}
CASES = {}


def steps(make):
    weights = [ms.Parameter(floats(*shape), name) for name, shape in SHAPES.items()]
    optimizer = make(weights)
    for step in range(4):
        optimizer(tuple(floats(*weight.shape, key=str(step)) for weight in optimizer.parameters))
    state = sorted(optimizer.get_parameters(), key=lambda parameter: parameter.name)
    return np.array([parameter.name for parameter in state], "S"), *state


def case(name, make):
    CASES[name] = lambda: steps(make)


def groups(weights, **first):
    return [{"params": weights[:1], **first}, {"params": weights[1:]}]


class Fading(nn.Cell):
    def construct(self, global_step):
        return 0.5 / (1 + global_step.astype(ms.float32))


class SignDescent(nn.Optimizer):
    """An optimizer as programs write their own."""

    def __init__(self, params):
        super().__init__([0.4, 0.3, 0.2, 0.1], params, 0.5, 2.0)
        self.sums = self.parameters.clone("sums", "zeros")

    def construct(self, gradients):
        gradients = self.scale_grad(self.decay_weight(gradients))
        rate = self.get_lr()
        self.assignadd(self.global_step, self.global_step_increase_tensor)
        for weight, total, gradient in zip(self.parameters, self.sums, gradients):
            ops.assign_add(total, gradient)
            ops.assign_sub(weight, rate * ops.sign(total))


DECAY = {"weight_decay": 0.1}
SCALED = {"weight_decay": 0.1, "loss_scale": 4.0}
case("sgd", lambda weights: nn.SGD(weights, **SCALED))
case("sgd dampened", lambda weights: nn.SGD(weights, 0.2, 0.8, 0.3))
case(
    "sgd nesterov",
    lambda weights: nn.SGD(groups(weights, lr=0.3, **DECAY), 0.2, 0.8, nesterov=True),
)
case("momentum", lambda weights: nn.Momentum(weights, 0.1, 0.9, **SCALED))

case("adam", lambda weights: nn.Adam(weights, 0.1, **SCALED))
case("adam nesterov", lambda weights: nn.Adam(weights, 0.1, 0.8, 0.9, 1e-2, use_nesterov=True))
case("adam amsgrad", lambda weights: nn.Adam(weights, 0.1, beta2=0.5, use_amsgrad=True))
case("adamw", lambda weights: nn.AdamWeightDecay(weights, 0.01, **DECAY))
case(
    "adamw groups",
    lambda weights: nn.AdamWeightDecay(groups(weights, weight_decay=0.0), 0.01, **DECAY),
)
case("adamax", lambda weights: nn.AdaMax(weights, 0.1, **SCALED))

case("rmsprop", lambda weights: nn.RMSProp(weights, momentum=0.5, **SCALED))
case("rmsprop centered", lambda weights: nn.RMSProp(weights, epsilon=0.1, centered=True))
case("adagrad", lambda weights: nn.Adagrad(weights, learning_rate=0.1, **SCALED))

case("adadelta", lambda weights: nn.Adadelta(weights, epsilon=0.1, **SCALED))
case("lazy adam", lambda weights: nn.LazyAdam(weights, 0.1, **SCALED))
case("ftrl", lambda weights: nn.FTRL(weights, 0.2, 0.5, l2=0.1, **SCALED))
case("proximal adagrad", lambda weights: nn.ProximalAdagrad(weights, 0.2, 0.5, 0.3, 0.1, **SCALED))
case("asgd", lambda weights: nn.ASGD(weights, 0.1, 0.1, t0=1.0, **DECAY))
case("rprop", lambda weights: nn.Rprop(weights, step_sizes=(0.04, 0.13), **DECAY))
case("adafactor", lambda weights: nn.AdaFactor(weights, **DECAY))
case(
    "adafactor rate",
    lambda weights: nn.AdaFactor(
        weights, 0.1, clip_threshold=0.5, scale_parameter=False, relative_step=False
    ),
)
case("listed rates", lambda weights: nn.Momentum(weights, [0.1, 0.4, 0.2, 0.3], 0.9))
case("scheduled rates", lambda weights: nn.Adam(weights, nn.ExponentialDecayLR(0.1, 0.5, 2)))
case("scheduled decay", lambda weights: nn.Momentum(weights, 0.1, 0.9, Fading(), 2.0))
case(
    "mixed rates",
    lambda weights: nn.Momentum(groups(weights, lr=ms.Tensor([0.1, 0.4, 0.2, 0.3])), 0.05, 0.9),
)
case(
    "ordered groups",
    lambda weights: nn.Momentum(
        [*groups(weights, lr=0.3), {"order_params": weights[::-1]}], 0.1, 0.9, **SCALED
    ),
)

case("own optimizer", SignDescent)


def schedules():
    kinds = nn.ExponentialDecayLR, nn.InverseDecayLR, nn.NaturalExpDecayLR
    cells = [kind(0.1, 0.8, 3, is_stair) for kind in kinds for is_stair in (False, True)]
    cells += [nn.PolynomialDecayLR(0.1, 0.01, 3, 0.5, update) for update in (False, True)]
    cells += [nn.CosineDecayLR(0.01, 0.1, 5), nn.WarmUpLR(0.1, 4)]
    return [ops.stack([cell(ms.Tensor(step, ms.int32)) for step in range(1, 8)]) for cell in cells]


def lists():
    kinds = nn.exponential_decay_lr, nn.inverse_decay_lr, nn.natural_exp_decay_lr
    return [
        *(kind(0.1, 0.8, 15, 2, 3, is_stair) for kind in kinds for is_stair in (False, True)),
        *(nn.polynomial_decay_lr(0.1, 0.01, 15, 2, 3, 0.5, update) for update in (False, True)),
        nn.cosine_decay_lr(0.01, 0.1, 15, 2, 3),
        nn.warmup_lr(0.1, 15, 2, 3),
        nn.piecewise_constant_lr([2, 5, 6], [0.1, 0.05, 0.01]),
    ]


CASES |= {"schedules": schedules, "lists": lists}

if __name__ == "__main__":
    record(CASES, __file__)
