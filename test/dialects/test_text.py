import numpy as np
import pytest

import msir as ms
from msir import ops
from msir.dialects import loop
from msir.dialects.diagnostics import where_raised
from msir.dialects.locations import positions
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import InvalidIR
from msir.lowering.driver import passes

CORNERS = np.float32([np.nan, np.inf, -np.inf, -0.0, 0.0, 123456792.0, 1e-45])


def program(x):
    for step in range(2):
        if x.sum() > step and not x[0] < 0:
            x = ops.softmax(x * -0.0)
    print(f"x is {x}")
    return ms.Tensor(CORNERS), x + float("-inf")


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("pipeline", [[], [passes.ToGe()], [passes.ToLoop()], [passes.ToNative()]])
def test_each_stage_round_trips_with_its_locations(pipeline, generic):
    module = passes.run(pipeline, ms.jit(program).lower(ops.ones(40)).pyfront)
    text = to_text(module, generic=generic, locations=True)
    assert to_text(parse(text), locations=True) == to_text(module, locations=True)
    for op in module.body.walk():
        assert positions(op.location)[0].file == __file__, op.name


def test_constants_keep_every_bit():
    module = parse(to_text(ms.jit(program).lower(ops.ones(3)).ge))
    module = parse(to_text(passes.run([passes.ToLoop()], module)))
    assert CORNERS.tobytes() in [
        op.value.tobytes() for op in module.walk() if isinstance(op, loop.Data)
    ]


@pytest.mark.parametrize(
    "spelt, meant",
    [("é", "é"), ("\\C3\\A9", "é"), ('中\\n\\"\\\\', '中\n"\\'), ("\\E2\\80\\A8", "\u2028")],
)
def test_a_string_beyond_ascii_stays_a_string(spelt, meant):
    module = parse(f'func.func @main() {{\nge.Print() {{format = "{spelt}"}}\nfunc.return\n}}')
    printing = parse(to_text(module)).ops.first.body.block.first_op
    assert printing.node().attrs["format"] == meant


def test_a_call_and_a_loop_keep_their_locations():
    text = """func.func @main(%x: tensor<i1>) {
        func.call @main(%x) : (tensor<i1>) -> ()
        scf.while () : () -> () {
          %flag = tensor.extract %x[] : tensor<i1>
          scf.condition(%flag)
        } do {
          scf.yield
        }
        func.return
    }"""
    module = parse(to_text(parse(text), locations=True), "other.mlir")
    assert [op.location.line.data for op in module.walk()] == [1, 1, 2, 3, 4, 5, 7, 9]


@pytest.mark.parametrize(
    "property, words",
    [("", "needs its property 'function_type'"), (", function_type = i32", "i32")],
)
def test_a_malformed_generic_function_is_refused_at_a_line(property, words):
    with pytest.raises(InvalidIR, match=words) as caught:
        parse(f'"func.func"() <{{sym_name = "main"{property}}}> ({{ func.return }}) : () -> ()')
    assert where_raised(caught.value)[0].line == 1


def test_a_malformed_literal_is_refused_in_words():
    with pytest.raises(InvalidIR, match="malformed"):
        parse('%0 = "ge.Const"() {value = dense<4> : tensor<complex<f32>>} : () -> tensor<i32>')


def constant_of(literal, type):
    text = f"%c = ge.Const() {{value = dense<{literal}> : {type}}} : {type}"
    return parse(f"func.func @main() {{\n{text}\nfunc.return\n}}").ops.first.body.block.first_op


@pytest.mark.parametrize(
    "literal, type, expected",
    [
        ("0xFF800000", "tensor<2xf32>", np.float32([-np.inf, -np.inf])),
        ("[[0x7F800000], [-1.5]]", "tensor<2x1xf32>", np.float32([[np.inf], [-1.5]])),
        ("[0x3C00, 0xFFFF]", "tensor<2xf16>", np.uint16([0x3C00, 0xFFFF]).view(np.float16)),
        ("0x8000000000000000", "tensor<f64>", np.float64(-0.0)),
        ("[0x10, 2]", "tensor<2xi32>", np.int32([16, 2])),
    ],
)
def test_a_hexadecimal_element_gives_the_bits_of_a_float(literal, type, expected):
    found = constant_of(literal, type).node().attrs["value"]
    assert (found.shape, found.tobytes()) == (expected.shape, expected.tobytes())


@pytest.mark.parametrize("literal", ["[0x1, 0x2, 0x3]", "[0x1, [0x2]]", "0x100000000", "-0x1"])
def test_malformed_hexadecimal_elements_are_refused(literal):
    with pytest.raises(InvalidIR):
        constant_of(literal, "tensor<2xf32>")
