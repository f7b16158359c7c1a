# RUN: ms-opt "%s" --entry branch --arg 'tensor<2xf32>' --arg 'tensor<i1>' -p to-ge | filecheck "%s" --check-prefix VARIABLE
# RUN: ms-opt "%s" --entry branch --arg 'tensor<2xf32>' --arg True -p to-ge | filecheck "%s" --check-prefix CONSTANT
# RUN: ms-opt "%s" --entry repeat --arg 'tensor<2xf32>' --arg 3 -p to-ge | filecheck "%s" --check-prefix SHORT
# RUN: ms-opt "%s" --entry repeat --arg 'tensor<2xf32>' --arg 100000 -p to-ge | filecheck "%s" --check-prefix LONG
# RUN: ms-opt "%s" --entry halve --arg 'tensor<f32>' -p to-ge | filecheck "%s" --check-prefix RECURSIVE
# RUN: ms-opt "%s" --entry Counter -p pyfront-desugar,pyfront-lower-jumps,convert-pyfront-to-ge | filecheck "%s" --check-prefix STATE
# RUN: ms-opt "%s" --entry prefixes --arg 'tensor<40xf32>' -p to-ge | filecheck "%s" --check-prefix UNROLLED
# RUN: not ms-opt "%s" --entry halve --arg 'tensor<f32>' -p convert-pyfront-to-ge 2>&1 | filecheck "%s" --check-prefix UNLOWERED

from mindspore import Parameter, Tensor, nn, ops


# VARIABLE: scf.if
# VARIABLE-NEXT: ge.Sin
# VARIABLE: else
# VARIABLE-NEXT: ge.Cos
# CONSTANT-NOT: scf.if
# CONSTANT: ge.Sin
# CONSTANT-NEXT: func.return
def branch(x, condition):
    return ops.sin(x) if condition else ops.cos(x)


# SHORT-COUNT-3: ge.Sin
# SHORT-NEXT: func.return
# LONG: scf.while
# LONG: ge.Sin
# LONG-NOT: ge.Sin
def repeat(x, count):
    for _ in range(count):
        x = ops.sin(x)
    return x


# Rolling this long loop would make the shape of the slice depend on data.
# UNROLLED-NOT: scf.while
# UNROLLED-COUNT-40: ge.Sin
# UNROLLED-NOT: scf.while
def prefixes(x):
    total = 0
    for stop in range(1, 41):
        total = total + ops.sin(x[:stop]).sum()
    return total


# UNLOWERED: pyfront.return cannot be evaluated
# UNLOWERED: help: run pyfront-desugar and pyfront-lower-jumps first
# RECURSIVE: func.func private @[[HALVE:[a-z0-9.]+]](
# RECURSIVE: func.call @[[HALVE]](
def halve(x):
    return halve(x / 2) if x > 1 else x


# STATE: @main(%[[OLD:.*]]: tensor<f32> {ge.weight = "count"}) -> (tensor<f32> {ge.weight = "count"})
# STATE: %[[NEW:.*]] = ge.Add(x1 = %[[OLD]],
# STATE: func.return %[[NEW]]
class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.count = Parameter(Tensor(0.0))

    def construct(self):
        self.count += 1
