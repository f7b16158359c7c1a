import json
import os
import random
import warnings

import numpy as np
import pytest
from ge_building import const, data, graph, node, runner
from harness import assert_close, normal

import msir as ms
from msir import ge, ops
from msir.dialects.diagnostics import where_raised
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import InvalidIR

HEADER = r"""
#ifndef OPS_H_ // it's a guard
#define OPS_H_ \
    REG_OP(InADirective)
#include "graph/operator_reg.h"
namespace ge {
/** REG_OP(InAComment) 中文 "unclosed
 */
  REG_OP(Mix)	// the user's "own"
    . INPUT (x, "T") /* ) */
    .OUTPUT(y, "T")
    .OPTIONAL_INPUT(else, "T")
    .ATTR(lambda, Float, 1.f / 4)
    .DATATYPE(T, TensorType({DT_FLOAT, \
        DT_DOUBLE}))
    .OP_END_FACTORY_REG(Mix);

REG_OP(_Cut) .INPUT(x, BasicType) .INPUT(dim, TensorType::IndexNumberType()) \ .DYNAMIC_OUTPUT(y, BasicType)
    .REQUIRED_ATTR(dim, Int) .ATTR(note, String, "a, // b)") .OP_END_FACTORY_REG(_Cut)

REG_OP(Each).DYNAMIC_INPUT(x, TensorType::ALL()).GRAPH(f).DYNAMIC_GRAPH(g).OP_END_FACTORY_REG(Each)
}  // namespace ge
#endif
"""


@pytest.fixture
def header(tmp_path):
    def write(content=HEADER):
        (path := tmp_path / "ops.h").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return str(path)

    return write


@pytest.fixture
def clause(header):
    def read(clauses):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ge.HeaderWarning)
            return ge.describe_ops([header(f"REG_OP(A) {clauses} .OP_END_FACTORY_REG(A)")])[0]

    return read


def test_a_description(header):
    mix, cut, each = ge.describe_ops([path := header()])
    port = {"dtypes": ["DT_FLOAT", "DT_DOUBLE"], "symbol": "T"}
    assert mix == {
        "name": "Mix",
        "inputs": [
            {"name": "x", "kind": "required", **port},
            {"name": "else", "kind": "optional", **port},
        ],
        "outputs": [{"name": "y", "kind": "required", **port}],
        "attrs": [{"name": "lambda", "type": "Float", "default": 0.25}],
        "file": path,
    }
    assert cut["attrs"] == [
        {"name": "dim", "type": "Int", "required": True},
        {"name": "note", "type": "String", "default": "a, // b)"},
    ]
    assert each["subgraphs"] == [
        {"name": "f", "kind": "required"},
        {"name": "g", "kind": "dynamic"},
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_encodings_and_line_ends(header, encoding):
    expected = ge.describe_ops([header()])
    # In GBK this character ends in the byte of a backslash, which would continue the comment.
    text = HEADER.replace('"own"', "\u8a9e\u9ed1" + b"\x95\x5c".decode("gbk")).replace("\n", "\r\n")
    assert ge.describe_ops([header(text.encode(encoding))]) == expected


BOTH = ["DT_FLOAT", "DT_INT8"]


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("ge::TensorType({ge::DT_INT8, DT_FLOAT, DT_INT8})", BOTH),
        ("TensorType(DT_FLOAT, DT_INT8)", BOTH),
        ("TensorType{(DT_FLOAT, DT_INT8)}", BOTH),
        ("TensorType({DT_FLOAT, DT_INT8)", BOTH),
        ("TensorType(DT_FLOAT DT_INT8})", BOTH),
        ("TensorType::({DT_FLOAT，DT_INT8})", BOTH),
        ("DT_INT32", ["DT_INT32"]),
        ("TensorType:ALL()", ["ALL"]),
        ("TensorType({DT_BOOL, TensorType::BasicType()})", ["BasicType", "DT_BOOL"]),
        ("TensorType({FloatingDataType, DT_BF16})", ["FloatingDataType", "DT_BF16"]),
        (
            "TensorType({DT_FLOAT32, float16, DT_FLOAT64, DT_B16, DT_BFLOAT16})",
            ["DT_FLOAT", "DT_FLOAT16", "DT_DOUBLE", "DT_BF16"],
        ),
        (
            "TensorType({REALNUMBERTYPE, DI_UINT16, DT_RESOURSE})",
            ["RealNumberType", "DT_UINT16", "DT_RESOURCE"],
        ),
        (
            "TesnorType({DT_FP32, DT_HALF, int32, BOOL, DT_COMPLEXT64})",
            ["DT_FLOAT", "DT_FLOAT16", "DT_INT32", "DT_BOOL", "DT_COMPLEX64"],
        ),
    ],
)
def test_dtype_lists(clause, written, names):
    assert clause(f".INPUT(x, {written})")["inputs"][0]["dtypes"] == names


def test_promotion(clause):
    found = clause(
        '.INPUT(a, "T1").INPUT(b, "T2").OUTPUT(y, "T3").DATATYPE(T1, TensorType({DT_FLOAT}))'
        '.DATATYPE(T2, TensorType({DT_INT8})).DATATYPE(T3, Promote({"T1", "T2"}))'
    )
    assert found["outputs"] == [
        {"name": "y", "kind": "required", "dtypes": BOTH, "promote": ["T1", "T2"]}
    ]


@pytest.mark.parametrize(
    ("written", "default"),
    [
        ("Float, 1", 1.0),
        ("Float, -1e-6f", -1e-6),
        ("Float, 1 / 4", 0.0),
        ("Bool, 0", False),
        ("Int, DT_INT32", 3),
        ("Type, ge::DT_INT64", "DT_INT64"),
        ('String, ""', ""),
        ("Tensor, Tensor()", None),
        ("ListInt, {}", []),
        ("ListInt, ge::UNKNOWN_RANK", [-2]),
        ("ListListInt, {{}, {1, -2}}", [[], [1, -2]]),
        ('ListString, {"a", "b,c"}', ["a", "b,c"]),
        ("ListFloat, {1.f / 4, 2}", [0.25, 2.0]),
        ("ListType, {DT_BOOL}", ["DT_BOOL"]),
        ("ListTensor, {}", []),
        ("Bytes, {}", []),
        ("NamedAttrs, NamedAttrs()", {}),
        ('AscendString, "s"', "s"),
    ],
)
def test_defaults(clause, written, default):
    assert json.dumps(clause(f".ATTR(a, {written})")["attrs"][0]["default"]) == json.dumps(default)


def test_warnings(header):
    text = "REG_OP(A)\n.INPUT(x, TensorType({DT_FLAT, DT_INT8}))\n.ATTR(a, Int, kMost).OP_END_FACTORY_REG(A)"
    with pytest.warns(ge.HeaderWarning) as caught:
        (found,) = ge.describe_ops([header(text)])
    assert [(each.lineno, str(each.message).split()[-1]) for each in caught] == [
        (2, "out"),
        (3, "set"),
    ]
    assert found["inputs"][0]["dtypes"] == ["DT_INT8"] and found["attrs"][0]["required"]


@pytest.mark.parametrize(
    ("second_line", "message"),
    [
        (".INPUT(x, TensorType({DT_FLOAT})", "never closed"),
        (".INPT(x, DT_FLOAT)", "no clause; the nearest is INPUT"),
        (".ATTR(a, Int)", "needs a default"),
        (".ATTR(a, Integer, 1)", "no kind of attribute"),
        ('.ATTR(a, Int, "s")', "not of kind Int"),
        (".ATTR(a, Int, 1 / 0)", "division by zero"),
        (".INPUT(x, DT_FLOAT).INPUT(x, DT_FLOAT)", "'x' twice"),
        (".OP_END_FACTORY_REG(B)", "ends with the name 'B'"),
        ("/* ", "comment is never closed"),
    ],
)
def test_errors_are_located(header, second_line, message):
    with pytest.raises(ge.HeaderError, match=message) as caught:
        ge.load_ops(header(f"REG_OP(A)\n{second_line}\n.OP_END_FACTORY_REG(A)"))
    assert where_raised(caught.value)[0].line == 2
    assert not hasattr(ge.op, "A")


@pytest.mark.filterwarnings("ignore::msir.ge.HeaderWarning")
def test_damaged_headers_load_or_give_one_located_error(header):
    """For a long run, set FUZZ_CASES."""
    chance, source, failures = random.Random(0), HEADER.encode(), 0
    cases = int(os.environ.get("FUZZ_CASES", 600))
    pieces = [
        *(bytes([byte]) for byte in b"(){},.\"'/*\\#-:09e\n\0\xff\x95"),
        b"REG_OP",
        b"1e999",
        b"9" * 30,
        b"{" * 99,
        b"",
    ]
    for _ in range(cases):
        text = source
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text) + 1)
            text = (
                text[:at] + chance.choice(pieces) + text[at + chance.choice([0, 0, 1, 5, 2000]) :]
            )
        try:
            ge.load_ops(path := header(text))
        except ge.HeaderError as error:
            failures += 1
            (place,) = where_raised(error)
            assert place.file == path and 1 <= place.line <= text.count(b"\n") + 1
    assert 100 / 600 < failures / cases < 550 / 600


def test_built_in_operators_are_described_and_stay(header):
    described = {each["name"]: each for each in ge.describe_ops()}
    assert described["AddN"]["inputs"] == [
        {"name": "x", "kind": "dynamic", "dtypes": ["NumberType", "DT_VARIANT"]}
    ]
    assert "While" in described and "Contract" not in described
    json.dumps(described)
    relu = ge.op.Relu
    assert ge.load_ops(
        header("REG_OP(Relu).INPUT(x, DT_FLOAT).OUTPUT(y, DT_FLOAT).OP_END_FACTORY_REG(Relu)")
    ) == ["Relu"]
    assert ge.op.Relu is relu


def test_without_a_meaning_an_operator_builds_and_verifies_but_does_not_run(header):
    ge.load_ops(header())
    x = data([2])
    built = [x], [node("Neg", x=node("Mix", x=x, **{"lambda": 2}))]
    text = to_text(graph(*built).to_module())
    assert "lambda = 2.0" in to_text(parse(text))
    with pytest.raises(ge.GraphError, match="Mix has a prototype, from .*, but no meaning"):
        runner(*built)(normal(2))
    function = "func.func @f(%%x: tensor<f32>, %%d: tensor<f64>) { %%y = %s\nfunc.return }"
    for op, message in (
        ("ge.Mix(x = %x, else = %d) : tensor<f32>", "'x' is Float32 and 'else' is Float64"),
        ("ge.Mix(x = %x) : tensor<f64>", "gives 'y' in the dtype of 'x'"),
        ("ge.Mix(x = %x) : tensor<i8>", "does not give Int8 for 'y'"),
    ):
        with pytest.raises(InvalidIR, match=message):
            parse(function % op)


def test_a_defined_operator_runs_fuses_and_differentiates(header, backend):
    ge.load_ops(header())

    @ge.define("Mix")
    def mix(x, else_, lambda_):
        return ops.sin(x) * lambda_ + (0 if else_ is None else else_)

    def loss(x):
        return mix(x, else_=x * x).sum()

    x, array = data([-1]), normal(5)
    assert_close(runner([x], [node("Mix", x=x)])(array), [np.sin(array) / 4])
    for gradient in (ms.grad(loss), ms.jit(ms.grad(loss))):
        assert_close(gradient(ms.Tensor(array)), np.cos(array) / 4 + 2 * array)
    lowered = ms.jit(lambda x: mix(x * 3) + 1).lower(ms.Tensor(array))
    assert "ge.Mix" in to_text(lowered.ge) and to_text(lowered.loop).count("loop.parallel") == 1


def test_constant_inputs_dynamic_outputs_and_unread_attributes(header):
    ge.load_ops(header())
    ge.define("_Cut", constants=["dim"])(lambda x, dim, attr_dim: [x[:dim], x[attr_dim:]])
    x = data([4])
    cut = node("_Cut", x=x, dim=const(1, np.int32)).set_attr_dim(2).create_dynamic_output_y(2)
    assert_close(runner([x], [cut])(normal(4)), [normal(4)[:1], normal(4)[2:]])
    with pytest.raises(
        ge.GraphError, match="is given 'note', for which its definition has no parameter"
    ):
        runner([x], [cut.set_attr_note("new")])
    with pytest.raises(ge.GraphError, match="has no input or attribute 'z'"):
        ge.define("Mix")(lambda z: z)


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_a_comment_ends_with_its_line_however_that_ends(tmp_path, ending):
    lines = ["// One.", "REG_OP(Ended)", ".OUTPUT(y, DT_FLOAT)", ".OP_END_FACTORY_REG(Ended)"]
    (tmp_path / "ops.h").write_bytes(ending.join(lines).encode())
    assert [found["name"] for found in ge.describe_ops(tmp_path / "ops.h")] == ["Ended"]
