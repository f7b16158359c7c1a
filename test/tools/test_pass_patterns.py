"""Patterns that are functions on Tensors, and patterns in PDL."""

import functools
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close

import msir as ms
from msir import nn, ops, passes
from msir.passes import ge

RNG = np.random.default_rng(0)
X, GAMMA = RNG.normal(size=(2, 3, 8)).astype(np.float32), RNG.normal(size=8).astype(np.float32)


@pytest.fixture(autouse=True)
def quick_back_end(restored_settings):
    ms.set_context(backend="interp")


def rms_norm(x, gamma, eps: float):
    return x * ops.rsqrt((x**2).mean(-1, keep_dims=True) + eps) * gamma


@passes.pattern(rms_norm, where=lambda x, gamma: gamma.shape == x.shape[-1:])
def fuse(x, gamma, eps):
    return passes.apply_all(ge.RmsNorm, x, gamma, epsilon=eps)[0]


def expected(x, eps=1e-3):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(eps)) * GAMMA


def text_of(function, step, *arrays, stage="forward"):
    compiled = ms.jit(function, passes=[passes.at(stage, step)])
    return passes.to_text(compiled.lower(*map(ms.Tensor, arrays)).ge)


def captures(pattern, function, *arrays, **options):
    """The constants, and the shapes of the Tensors, of each match."""
    seen = []

    @functools.wraps(pattern)
    def where(**named):
        seen.append(tuple(getattr(value, "shape", value) for value in named.values()))

    text_of(function, passes.pattern(pattern, where=where, **options)(lambda: None), *arrays)
    return seen


SPELLINGS = [
    lambda x, g: rms_norm(x, g, 1e-3),
    lambda x, g: g * (ops.rsqrt(1e-3 + (x * x).mean(2, keep_dims=True)) * x),
    lambda x, g: g * (x * ops.rsqrt(ops.mean(ops.square(x), (-1,), True) + 1e-3)),
]


@pytest.mark.parametrize("stage", ["forward", "ge"])
@pytest.mark.parametrize("function", SPELLINGS)
def test_up_to_commutativity_and_spelling(function, stage):
    text = text_of(function, fuse, X, GAMMA, stage=stage)
    assert "{epsilon = 0.001}" in text and "ge.Rsqrt" not in text
    compiled = ms.jit(function, passes=[passes.at(stage, fuse)])
    assert_close(compiled(ms.Tensor(X), ms.Tensor(GAMMA)), expected(X))


@pytest.mark.parametrize(
    "function, reason",
    [
        (lambda x, g: x * ops.sqrt((x * x).mean(-1, True) + 1) * g, "has ge.Rsqrt where the IR has ge.Sqrt"),
        (lambda x, g: x * ops.rsqrt((x * x).mean(1, True) + 1) * g, "axes = (2,) where the ge.ReduceMean has (1,)"),
        (lambda x, g: -x * ops.rsqrt((x * x).mean(-1, True) + 1) * g, "'x' would have to be two different"),
        (lambda x, g: x * ops.rsqrt((x * x).mean(-1, True) + g[0]) * g, "'eps' must be a constant float"),
        (lambda x, g: x * ops.rsqrt((x * x).mean(-1, True) + 1) * x.sin(), "`where` is false"),
    ],
)  # fmt: skip
def test_a_near_miss_stays_and_is_explained(function, reason, capsys):
    assert "RmsNorm" not in text_of(function, fuse(debug=True), X, GAMMA)
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith(f"{__file__}:") and "fuse does not match ge.Mul" in last
    assert reason in last


def test_debugging_a_rewrite(capsys):
    @passes.rewrite(ge.Log)
    def cancel(x):
        return exp.x if (exp := passes.producer(x, ge.Exp)) else None

    text_of(lambda x: x.sin().log(), cancel(debug=True), X)
    assert "asks for ge.Exp where the IR has ge.Sin" in capsys.readouterr().err
    text_of(lambda x: x.sin(), cancel(debug=True), X)
    assert "found no op to try" in capsys.readouterr().err
    text_of(lambda x: x.sin().log(), cancel, X)
    assert not capsys.readouterr().err


def test_under_grad_and_with_an_inner_value_that_has_another_user(capsys):
    def loss(x, g):
        scale = ops.rsqrt((x * x).mean(-1, True) + 1e-3)
        return (x * scale * g).sum() + scale.sum()

    scale = 1 / np.sqrt((X * X).mean(-1, keepdims=True) + 1e-3)
    slope = scale * GAMMA - scale**3 * X / 8 * ((X * GAMMA).sum(-1, keepdims=True) + 1)
    compiled = ms.jit(ms.grad(loss), passes=[passes.at("forward", fuse(debug=True))])
    assert_close(compiled(ms.Tensor(X), ms.Tensor(GAMMA)), slope)
    assert capsys.readouterr().err.count("fuse matches") == 1


def test_symbolic_extents_stay_symbolic():
    compiled = ms.jit(SPELLINGS[1], passes=[passes.at("forward", fuse)])
    for rows in (2, 3, 5):
        x = RNG.normal(size=(rows, 3, 8)).astype(np.float32)
        assert_close(compiled(ms.Tensor(x), ms.Tensor(GAMMA)), expected(x))
    assert len(compiled.explain().splitlines()) == 2
    free = ms.Tensor(shape=[None, None, 8], dtype=ms.float32)
    declared = ms.jit(SPELLINGS[1], passes=[fuse], input_signature=[free, ms.Tensor(GAMMA)])
    assert "ge.RmsNorm" in passes.to_text(declared.lower(ms.Tensor(X), ms.Tensor(GAMMA)).ge)


@pytest.mark.parametrize("shape", [(8,), (3, 8), (2, 3, 8)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_one_pattern_serves_each_rank_and_dtype(shape, dtype):
    def layer(x, w, b):
        return ops.relu(ops.dense(x, w, b))

    arrays = [np.ones(each, dtype) for each in (shape, (5, 8), (5,))]
    assert (shape, (5, 8), (5,)) in captures(layer, layer, *arrays)


def test_captured_constants_of_each_kind():
    def pattern(x, axis: int, keep: bool, slope=0.5):
        return ops.leaky_relu(x, slope).sum(axis, keepdims=keep)

    found = captures(pattern, lambda x: ops.leaky_relu(x, 0.1).sum(1), X)
    assert found == [(X.shape, 1, False, 0.1)]


@pytest.mark.parametrize("stage", ["forward", "ge"])
def test_a_divisor_is_captured_although_it_has_become_a_factor(stage):
    def scaled(x, divisor: float):
        return x.exp() / divisor

    shift = passes.pattern(scaled)(lambda x, divisor: x + divisor)
    compiled = ms.jit(lambda x: x.exp() / 8, passes=[passes.at(stage, shift)])
    assert_close(compiled(ms.Tensor(X)), X + 8)


def test_examples_and_one_result_of_several():
    def pattern(x, gamma):
        return passes.apply_all(ge.RmsNorm, x.reshape(-1, 7), gamma)[1]

    with pytest.raises(TypeError, match="cannot be traced.*give `examples`"):
        passes.pattern(pattern)

    @passes.pattern(pattern, examples={"x": ops.ones((2, 7)), "gamma": ops.ones(7)})
    def zero(x):
        return ops.zeros((x.size // 7, 1))

    def both(x, g):
        return passes.apply_all(ge.RmsNorm, x.reshape(-1, 7), g)

    y, scale = ms.jit(both, passes=[zero])(ops.ones(14) * 2, ops.ones(7))
    assert_close([y, scale], [np.ones((2, 7), np.float32), np.zeros((2, 1), np.float32)])


def test_the_order_of_operands_that_do_not_commute_is_kept():
    def pattern(a, b):
        return a.exp() - b

    assert captures(pattern, lambda a, b: b - a.exp(), X, GAMMA) == []
    assert captures(pattern, lambda a, b: a.exp() - b, X, GAMMA) == [(X.shape, GAMMA.shape)]


def test_a_layer_is_matched_by_its_function():
    def pattern(x, w):
        return ops.relu(ops.conv2d(x, w))

    net = nn.SequentialCell(nn.Conv2d(3, 5, 3, pad_mode="valid"), nn.ReLU())
    image = np.ones((1, 3, 6, 6), np.float32)
    assert captures(pattern, net, image) == [(image.shape, (5, 3, 3, 3))]


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: passes.pattern(lambda x: (x, -x)), "must return one Tensor"),
        (lambda: passes.pattern(lambda x, y: -x), "does not use 'y'"),
        (lambda: passes.pattern(lambda x: -x)(lambda z: z), "takes 'z', but the pattern"),
        (lambda: passes.pattern(lambda x: -x, where=lambda z: z), "`where` takes 'z'"),
        (lambda: passes.pattern(ge.Neg), "use rewrite"),
    ],
)
def test_a_faulty_pattern_is_refused_where_it_is_declared(make, words):
    with pytest.raises(TypeError, match=words):
        make()


PROGRAM = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = ge.Sin(x = %x) : tensor<2xf32>
  func.return %y : tensor<2xf32>
}
"""


def pdl(new, benefit=1):
    return f"""pdl.pattern : benefit({benefit}) {{
  %type = pdl.type
  %x = pdl.operand
  %old = pdl.operation "ge.Sin"(%x : !pdl.value) -> (%type : !pdl.type)
  pdl.rewrite %old {{
    %new = pdl.operation "{new}"(%x : !pdl.value) -> (%type : !pdl.type)
    pdl.replace %old with %new
  }}
}}
"""


def test_pdl_from_a_file_keeps_locations_and_prefers_the_higher_benefit(opt):
    Path("rules.mlir").write_bytes(
        (pdl("ge.Abs") + pdl("ge.Cos", 2)).replace("\n", "\r\n").encode()
    )
    out = opt(PROGRAM, "-p", 'apply-pdl{pdl_file="rules.mlir"}', "--print-debuginfo").out
    assert 'ge.Cos(x = %x) : tensor<2xf32> loc("in.mlir":2:' in out


@pytest.mark.parametrize(
    "text, step, words",
    [
        (PROGRAM, "apply-pdl", "has no pdl.pattern"),
        (PROGRAM, 'apply-pdl{pdl_file="none.mlir"}', "none.mlir"),
        (PROGRAM + pdl("ge.Sin"), "apply-pdl", "in.mlir:5:1: error: RuntimeError: this pattern does not converge"),
        (PROGRAM + pdl("ge.Sine"), "apply-pdl", "ge.Sine"),
    ],
)  # fmt: skip
def test_mistakes_in_pdl(opt, text, step, words):
    err = opt(text, "-p", step, status=1).err
    assert words in err and "crashed" not in err
