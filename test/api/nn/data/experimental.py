"""Steps of each optimizer of `experimental.optim`, and the rates of each of its schedulers."""

import mindspore as ms
from mindspore import ops
from mindspore.experimental import optim
from mindspore.experimental.optim import lr_scheduler
from recording import floats, record

CASES = {}


def made(name, **options):
    first, second = ms.Parameter(floats(2, 3), "first"), ms.Parameter(floats(2), "second")
    groups = [{"params": [first], "lr": 0.05}, {"params": [second]}]
    return getattr(optim, name)(groups, lr=0.1, **options)


def optimizer(name, label="", **options):
    def steps():
        step = made(name, **options)
        for number in range(8):
            step(tuple(floats(*weight.shape, key=str(number)) for weight in step.parameters))
        return step.parameters

    CASES[f"{name} {label}".strip()] = steps


DECAY = {"weight_decay": 0.1}
optimizer("SGD", **DECAY)
optimizer("SGD", "dampened", momentum=0.9, dampening=0.2, maximize=True)
optimizer("SGD", "nesterov", momentum=0.9, nesterov=True)
optimizer("ASGD", lambd=0.1, t0=2.0, **DECAY)
optimizer("Adam", **DECAY)
optimizer("Adam", "maximize", betas=(0.8, 0.5), maximize=True)
optimizer("AdamW", eps=0.01, **DECAY)
optimizer("Adamax", **DECAY)
optimizer("NAdam", momentum_decay=0.5, **DECAY)
optimizer("RAdam", betas=(0.9, 0.9), **DECAY)
optimizer("Adagrad", lr_decay=0.1, initial_accumulator_value=0.5, **DECAY)
optimizer("Adadelta", eps=0.1, **DECAY)
optimizer("RMSprop", alpha=0.8, **DECAY)
optimizer("RMSprop", "centered", alpha=0.8, momentum=0.5, centered=True)
optimizer("Rprop", step_sizes=(0.02, 0.13))


def scheduler(name, make, arguments=((),) * 12):
    def rates(compiled=lambda step: step):
        schedule, found = make(made("SGD")), []
        step = compiled(lambda *given: schedule.step(*given))
        for given in arguments:
            found.append(ops.stack(schedule.get_last_lr()))
            step(*given)
        return [ops.stack(found)]

    CASES[name] = rates


def simple(name, *options):
    scheduler(name, lambda step: getattr(lr_scheduler, name)(step, *options))


simple("StepLR", 3, 0.5)
simple("ExponentialLR", 0.9)
simple("MultiStepLR", [2, 5, 5], 0.5)
simple("ConstantLR", 0.25, 3)
simple("LinearLR", 0.2, 0.8, 4)
simple("PolynomialLR", 6, 2.0)
simple("LambdaLR", [lambda epoch: epoch / 4, lambda epoch: 0.9**epoch])
simple("MultiplicativeLR", lambda epoch: 0.9)
simple("CosineAnnealingLR", 4, 0.01)
simple("CosineAnnealingWarmRestarts", 2, 2, 0.01)
simple("CyclicLR", 0.01, [0.1, 0.2], 2, 3, "triangular2")
scheduler(
    "SequentialLR",
    lambda step: lr_scheduler.SequentialLR(
        step, [lr_scheduler.LinearLR(step, 0.1, 1.0, 3), lr_scheduler.ExponentialLR(step, 0.8)], [4]
    ),
)
scheduler(
    "ReduceLROnPlateau",
    lambda step: lr_scheduler.ReduceLROnPlateau(step, "min", 0.5, 1, cooldown=1, min_lr=0.02),
    [(ms.Tensor(float(loss)),) for loss in (5, 4, 4, 4, 4, 4, 4, 3, 3, 3, 3, 3)],
)

if __name__ == "__main__":
    record(CASES, __file__)
