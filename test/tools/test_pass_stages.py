"""`passes.at`: where a user's pass runs, and through which entrances it gets there."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close
from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass

import msir as ms
from msir import ge as builder
from msir import nn, ops, passes
from msir.passes import ge, loop

X = np.float32([0.5, 2.0])


@pytest.fixture(autouse=True)
def quick_back_end(restored_settings):
    ms.set_context(backend="interp")


@passes.rewrite(ge.Sin)
def sine_to_tanh(x):
    return ops.tanh(x)


@dataclass(frozen=True)
class Scale(ModulePass):
    """Replace each floating-point constant of a nest, which shows in the results."""

    name = "scale"
    stages = ("loop", "scheduled")
    by: float = 1.0

    def apply(self, ctx, op):
        for constant in [x for x in op.walk() if isinstance(x, loop.Constant)]:
            constant.attributes["value"] = StringAttr(str(constant.value * self.by))


@dataclass(frozen=True)
class Watch(ModulePass):
    name = "watch"
    seen: list = field(default_factory=list)

    def apply(self, ctx, op):
        self.seen.append(passes.to_text(op))


def sines(x):
    return ops.sin(x).sum()


def triple(x):
    return x * 3


def test_each_stage_runs_once_and_in_order():
    watch = Watch()
    placed = [passes.at(stage, watch) for stage in ("scheduled", "ge", "loop", "forward")]
    f = ms.jit(ms.grad(sines), passes=placed, backend="native")
    assert_close(f(ms.ops.ones(64)), np.full(64, np.cos(1), np.float32))
    forward, after, nests, scheduled = watch.seen
    assert "ge.Gradient" in forward and "ge.Cos" not in forward
    assert "ge.Gradient" not in after and "ge.Cos" in after
    assert "loop.parallel" in nests and "lanes" not in nests
    assert "lanes" in scheduled


@pytest.mark.parametrize("stage, wanted", [("forward", 1 / np.cosh(X) ** 2), ("ge", np.cos(X))])
def test_only_a_forward_pass_changes_what_is_differentiated(stage, wanted):
    placed = [passes.at(stage, sine_to_tanh)]
    assert_close(ms.jit(ms.grad(sines), passes=placed)(ms.Tensor(X)), wanted)
    assert_close(ms.grad(ms.jit(sines, passes=placed))(ms.Tensor(X)), wanted)


def test_a_forward_pass_reaches_the_gradient_in_a_function_with_passes_of_its_own():
    inner = ms.jit(ms.grad(sines), passes=["ge-cse"])
    outer = ms.jit(lambda x: inner(x), passes=[passes.at("forward", sine_to_tanh)])
    assert_close(outer(ms.Tensor(X)), 1 / np.cosh(X) ** 2)


@pytest.mark.parametrize("stage", ["loop", "scheduled"])
def test_the_code_cache_tells_passes_on_loops_apart(stage):
    for by in (None, 2.0, 5.0, None):
        placed = [] if by is None else [passes.at(stage, Scale(by))]
        f = ms.jit(triple, passes=placed, backend="native")
        assert_close(f(ms.Tensor(X)), X * 3 * (by or 1))


def test_lower_and_the_eager_tape_have_the_passes_on_loops():
    f = ms.jit(triple, passes=[passes.at("loop", Scale(2.0))])
    assert "6.0" in passes.to_text(f.lower(ms.Tensor(X)).loop)
    assert_close(ms.grad(lambda x: f(x).sum())(ms.Tensor(X)), np.float32([6, 6]))


def test_set_context_reaches_a_function_that_is_compiled_already():
    f = ms.jit(sines)
    assert_close(f(ms.Tensor(X)), np.sin(X).sum())
    ms.set_context(passes=[sine_to_tanh])
    assert_close(f(ms.Tensor(X)), np.tanh(X).sum())
    assert "the passes changed" in f.explain()
    saved = ms.get_context("passes")
    ms.set_context(passes=[])
    assert_close(f(ms.Tensor(X)), np.sin(X).sum())
    ms.set_context(passes=saved)
    assert_close(f(ms.Tensor(X)), np.tanh(X).sum())


class Wave(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = ms.Parameter(X, "w")

    def construct(self, x):
        return ops.sin(self.w * x)


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE])
def test_model_train(mode):
    ms.set_context(mode=mode, passes=[passes.at("forward", sine_to_tanh)])
    net = Wave()
    model = ms.Model(net, lambda y, label: y.sum(), nn.SGD(net.trainable_params(), 1.0))
    ones = np.ones((1, 2), np.float32)
    model.train(1, ms.dataset.NumpySlicesDataset((ones, ones)))
    trained = X - 1 / np.cosh(X) ** 2
    assert_close(net.w, trained)
    assert_close(model.predict(ms.Tensor(ones[0])), np.tanh(trained))


def test_an_imported_model(tmp_path):
    ms.export(Wave(), ms.Tensor(X), file_name=str(tmp_path / "wave"), file_format="ONNX")
    ms.set_context(passes=[sine_to_tanh])
    assert_close(ms.onnx.load(tmp_path / "wave.onnx")(X), np.tanh(X * X))


def test_a_session():
    desc = builder.TensorDesc(builder.Shape([-1]), dtype=builder.DT_FLOAT)
    data = (
        builder.op.Data("x").set_attr_index(0).update_input_desc_x(desc).update_output_desc_y(desc)
    )
    graph = builder.Graph("g").set_inputs([data]).set_outputs([builder.op.Sin().set_input_x(data)])
    own, plain = builder.Session(passes=[sine_to_tanh]), builder.Session()
    for session, wanted in ((own, np.tanh(X)), (plain, np.sin(X))):
        session.add_graph(0, graph)
        assert_close(session.run_graph(0, [X]), [wanted])
    ms.set_context(passes=[sine_to_tanh])
    assert_close(plain.run_graph(0, [X]), [np.tanh(X)])
    with pytest.raises(builder.GraphError, match="cannot apply"):
        builder.Session(passes=["loop-tile"])


PLUGIN = """
from msir import ops, passes
@passes.rewrite(passes.ge.Sin)
def no_sines(x):
    return x * 4
passes.register({})
"""
SCRIPT = """
import mindspore as ms
def f(x):
    return ms.ops.sin(x)
print(ms.jit(ms.grad(f))(ms.Tensor(0.0)).asnumpy())
"""


@pytest.mark.parametrize(
    "registered, flags, printed",
    [
        ("no_sines", [], "1.0"),
        ("no_sines", ["-p", "no-sines"], "1.0"),
        ("no_sines", ["-p", "forward:no-sines"], "4.0"),
        ("passes.at('forward', no_sines)", [], "4.0"),
    ],
)
def test_ms_run(command, registered, flags, printed):
    Path("mine.py").write_text(PLUGIN.format(registered))
    Path("main.py").write_text(SCRIPT)
    flags = ["--backend", "interp", "--load-plugin", "mine.py", *flags]
    assert command("ms-run", *flags, "main.py").out.strip() == printed


def test_a_plug_in_joins_the_pipelines_of_ms_opt(opt):
    Path("mine.py").write_text(PLUGIN.format("passes.at('forward', no_sines)"))
    text = "func.func @main(%x: tensor<f32>) -> tensor<f32> {\n%y = ge.Sin(x = %x) : tensor<f32>\nfunc.return %y : tensor<f32>\n}"
    assert "ge.Sin" in opt(text, "--load-plugin", "mine.py", "-p", "ge-cse").out
    assert "ge.Sin" not in opt(text, "--load-plugin", "mine.py", "-p", "to-ge").out
    assert "loop-tile does nothing here" in opt(text, "-p", "loop-tile").err
    assert "ge-cse does nothing here" in opt(text, "-p", "to-loop,ge-cse").err
    assert not opt(text, "-p", "ge-cse,to-loop,loop-tile").err


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: ms.jit(sines, passes=["loop-tile"]), r"loop-tile .* passes.at\('loop'"),
        (lambda: ms.jit(sines, passes=[Scale]), "scale cannot apply at the stage 'ge'"),
        (lambda: ms.jit(sines, passes=["to-loop,ge-cse"]), "ge-cse cannot apply"),
        (lambda: ms.set_context(passes=["pyfront-desugar"]), "nor at any other"),
        (lambda: passes.at("loop", sine_to_tanh), r"passes.at\('forward'"),
        (lambda: passes.at("ge", passes.rewrite(ge.Gradient)(lambda: None)), "'forward'"),
        (lambda: passes.at("ge", passes.rewrite(loop.Load)(lambda op: None)), "'loop'"),
        (lambda: passes.at("forward", "to-loop"), "cannot apply"),
        (lambda: passes.at("foward", "ge-cse"), "must be one of forward"),
        (lambda: ms.jit(sines, passes=[sines]), "a pass is a ModulePass"),
        (lambda: ms.jit(sines, passes="ge-cse"), "a list of passes"),
    ],
)
def test_a_misplaced_pass_is_refused_at_once(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


def test_a_stage_that_the_compilation_lacks_is_refused():
    with pytest.raises(ValueError, match="'interp' has no schedule"):
        ms.jit(triple, passes=[passes.at("scheduled", Scale)])(ms.Tensor(X))
    inner = ms.jit(triple, passes=[passes.at("loop", Scale)])
    with pytest.raises(ValueError, match="part of a larger graph"):
        ms.jit(lambda x: inner(x) + 1)(ms.Tensor(X))
