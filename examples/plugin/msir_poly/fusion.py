"""A fusion with a gradient of its own: a softplus that does not overflow."""

from msir import Tensor, ops, passes


class StableSoftplus(passes.Operator):
    inputs = (passes.Input("x", passes.dtypes.ANY_FLOAT),)
    outputs = (passes.Output("y", passes.dtypes.ANY_FLOAT),)
    attrs = (passes.Attr("beta", passes.Kind.FLOAT, 1.0),)
    portable = False

    @staticmethod
    def infer(x: passes.Spec) -> passes.Spec:
        return x


@passes.composite(StableSoftplus)
def softplus(x: Tensor, beta: float) -> Tensor:
    return ops.relu(x) + ops.log1p(ops.exp(-ops.abs(x * beta))) / beta


@passes.gradient(StableSoftplus)
def softplus_gradient(dy: Tensor, x: Tensor, beta: float) -> Tensor:
    """Differentiating the definition would give 0 at 0, where `relu` and `abs` have their kinks."""
    return dy * ops.sigmoid(x * beta)


def spelt_out(x: Tensor, beta: float) -> Tensor:
    return ops.log(1 + ops.exp(beta * x)) / beta


@passes.pattern(spelt_out, where=lambda beta: beta > 0)
def fuse_softplus(x: Tensor, beta: float) -> Tensor:
    """Replace a softplus that is spelt out by one operator."""
    return passes.apply(StableSoftplus, x, beta=beta)
