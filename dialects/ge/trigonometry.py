"""The circular and hyperbolic functions beyond Sin, Cos and Tanh, and their inverses."""

from msir.dialects import dtypes as t
from msir.dialects.ge.elementwise import Binary, Unary
from msir.dialects.ge.prototype import Input, Output

__all__ = ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atan2", "Atanh", "Cosh", "Sinh", "Tan"]


class Tan(Unary):
    """The tangent; for integers the result is truncated."""

    T = t.ANY_FLOAT | t.INDEX | {t.C128, t.C64}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class Asin(Unary):
    """The inverse sine; for integers the result is truncated."""

    T = t.ANY_FLOAT | t.INDEX | {t.C128, t.C64}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class Acos(Unary):
    """The inverse cosine; for integers the result is truncated."""

    T = t.ANY_FLOAT | t.INDEX | {t.C128, t.C64}
    inputs = (Input("x", T),)
    outputs = (Output("y", T),)


class Atan(Unary):
    """The inverse tangent."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Atan2(Binary):
    """The angle of the point whose ordinate is `x1` and whose abscissa is `x2`."""

    inputs = (Input("x1", t.ANY_FLOAT), Input("x2", t.ANY_FLOAT))
    outputs = (Output("y", t.ANY_FLOAT),)
    also = frozenset()


class Sinh(Unary):
    """The hyperbolic sine."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Cosh(Unary):
    """The hyperbolic cosine."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Asinh(Unary):
    """The inverse hyperbolic sine."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Acosh(Unary):
    """The inverse hyperbolic cosine."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)


class Atanh(Unary):
    """The inverse hyperbolic tangent."""

    inputs = (Input("x", t.UNARY),)
    outputs = (Output("y", t.UNARY),)
