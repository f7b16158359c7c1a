import pytest

from msir.dialects.diagnostics import where_raised
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import InvalidIR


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
