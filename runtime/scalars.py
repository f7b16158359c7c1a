"""What each arithmetic op of `loop` means, and which `ge` operators are just one of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from msir.dialects import ge
from msir.runtime import support

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": support.subtract,
    "mul": np.multiply,
    "div": support.divide,
    "pow": support.power,
    "floor_div": np.floor_divide,
    "floor_mod": np.remainder,
    "mod": np.fmod,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "neg": np.negative,
    "abs": np.absolute,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": support.erf,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
}

POINTWISE: dict[type[ge.Operator], str] = {
    ge.Add: "add",
    ge.Sub: "sub",
    ge.Mul: "mul",
    ge.RealDiv: "div",
    ge.Pow: "pow",
    ge.FloorDiv: "floor_div",
    ge.FloorMod: "floor_mod",
    ge.Mod: "mod",
    ge.Maximum: "max",
    ge.Minimum: "min",
    ge.BitwiseAnd: "and",
    ge.BitwiseOr: "or",
    ge.BitwiseXor: "xor",
    ge.LeftShift: "shift_left",
    ge.RightShift: "shift_right",
    ge.Equal: "equal",
    ge.NotEqual: "not_equal",
    ge.Less: "less",
    ge.LessEqual: "less_equal",
    ge.Neg: "neg",
    ge.Abs: "abs",
    ge.Sqrt: "sqrt",
    ge.Exp: "exp",
    ge.Expm1: "expm1",
    ge.Log: "log",
    ge.Log1p: "log1p",
    ge.Sin: "sin",
    ge.Cos: "cos",
    ge.Tanh: "tanh",
    ge.Erf: "erf",
    ge.Floor: "floor",
    ge.Ceil: "ceil",
    ge.Round: "round",
}

REDUCTIONS: dict[type[ge.Operator], str] = {
    ge.ReduceSum: "add",
    ge.ReduceProd: "mul",
    ge.ReduceMax: "max",
    ge.ReduceMin: "min",
}
