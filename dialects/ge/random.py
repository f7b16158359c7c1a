"""Random numbers. Operators with the same seeds share a stream; seeds of 0 mean the global one."""

from xdsl.irdl import traits_def

from msir.dialects import dtypes as t
from msir.dialects.dtypes import DType, Spec
from msir.dialects.ge.attributes import Kind
from msir.dialects.ge.inference import check_choice
from msir.dialects.ge.operator import Operator
from msir.dialects.ge.prototype import Attr, Input, Output
from msir.dialects.ge.shapes import Axes, as_extents

__all__ = ["RandomStandardNormal", "RandomUniform", "RandomUniformInt"]


class RandomFloats(Operator):
    traits = traits_def()

    @staticmethod
    def infer(shape: Axes, dtype: DType) -> Spec:
        check_choice("dtype", dtype, (t.F32, t.F16, t.F64, t.BF16))
        return Spec(as_extents("shape", shape), dtype)


class RandomUniform(RandomFloats):
    """Uniform in [0, 1)."""

    inputs = (Input("shape", t.INDEX, static=True),)
    outputs = (Output("y", t.FLOATING),)
    attrs = (Attr("dtype", Kind.TYPE), Attr("seed", Kind.INT, 0), Attr("seed2", Kind.INT, 0))


class RandomStandardNormal(RandomFloats):
    """Normal, with mean 0 and variance 1."""

    inputs = (Input("shape", t.INDEX, static=True),)
    outputs = (Output("y", t.FLOATING),)
    attrs = (Attr("dtype", Kind.TYPE), Attr("seed", Kind.INT, 0), Attr("seed2", Kind.INT, 0))


class RandomUniformInt(Operator):
    """Uniform over the integers from `min` up to, but not including, `max`."""

    inputs = (Input("shape", t.INDEX, static=True), Input("min", t.INDEX), Input("max", t.INDEX))
    outputs = (Output("y", t.INDEX),)
    attrs = (Attr("seed", Kind.INT, 0), Attr("seed2", Kind.INT, 0))
    agree = ("min", "max")
    traits = traits_def()

    @staticmethod
    def infer(shape: Axes, min: Spec, max: Spec) -> Spec:
        if min.size != 1 or max.size != 1:
            raise ValueError("needs one element each for 'min' and 'max'")
        return min.reshaped(as_extents("shape", shape))
