"""Primitives that programs define, and the private helpers that libraries use with them."""

import pytest

import msir as ms
from msir import _checkparam as validator
from msir import ops
from msir.common import initializer
from msir.common._executor import _pynative_executor
from msir.common._grad_function import _Function
from msir.ops._primitive_cache import _get_cache_prim
from msir.ops.primitive import _primexpr

both_modes = pytest.mark.parametrize("prepare", [lambda function: function, ms.jit])


class Affine(ops.PrimitiveWithInfer):
    @ops.prim_attr_register
    def __init__(self, scale, shift=3):
        validator.check_value_type("scale", scale, [int], self.name)
        self.init_prim_io_names(["x"], ["y"])

    def __call__(self, x):
        return x * self.scale + self.shift


class Product(ops.PrimitiveWithInfer):
    def __init__(self):
        super().__init__(name="ShapeProduct")

    def infer_value(self, shape):
        return shape[0] * shape[1]


@_primexpr
def checked_axis(axis, rank):
    return validator.check_axis_in_range(axis, rank)


def test_the_arguments_of_init_become_attributes():
    assert Affine(1).attrs == {"scale": 1, "shift": 3, "input_names": ["x"], "output_names": ["y"]}
    with pytest.raises(TypeError, match="'scale' of Affine must be int, got bool"):
        Affine(True)


@both_modes
def test_a_programs_primitives_compute(prepare):
    def f(x):
        total = _get_cache_prim(ops.ReduceSum)()(x, checked_axis(-1, x.ndim))
        return Affine(2)(total) + Product()(x.shape)

    x = ms.Tensor([[1.0, 2.0, 3.0], [0.0, 0.0, 1.0]])
    assert prepare(f)(x).tolist() == [21, 11]
    assert prepare(ms.grad(f))(x).tolist() == [[2] * 3] * 2


@both_modes
def test_a_primitive_by_name_is_the_built_in_or_is_refused(prepare):
    concat, unknown = ops.Primitive("Concat").add_prim_attr("axis", 1), ops.Primitive("Cube")
    x = ms.Tensor([[1.0]])
    assert prepare(lambda x: concat((x, x)))(x).tolist() == [[1, 1]]
    with pytest.raises(NotImplementedError, match="no kernel for the Primitive Cube"):
        prepare(lambda x: unknown(x))(x)


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        ("twice(2)", (2, 2)),
        ("twice([1, 2])", TypeError),
        ("check_positive_int(True)", TypeError),
        ("check_positive_int(0)", ValueError),
        ("check_positive_float(1)", TypeError),
        ("check_is_float(float('inf'))", ValueError),
        ("check_float_range(1.0, 0, 1, INC_BOTH)", 1.0),
        ("check_float_range(1.0, 0, 1, INC_NEITHER)", ValueError),
        ("check_isinstance('a', 1, str)", ValueError),
        ("check_string('a', ['b'])", ValueError),
        ("check_axis_valid((-1, 0), 3)", (2, 0)),
        ("Validator.check_int(3, 2, Rel.GE)", 3),
        ("check_bool(1)", TypeError),
    ],
)
def test_the_checks_answer_as_mindspores_do(call, outcome):
    if isinstance(outcome, type):
        with pytest.raises(outcome):
            eval(call, dict(vars(validator)))
    else:
        assert eval(call, dict(vars(validator))) == outcome


def test_both_spellings_of_an_argument_work():
    x = ms.Tensor([6.0])
    assert ops.tensor_div(x=x, y=2).item() == ops.tensor_div(input=x, other=2).item() == 3
    assert ms.numpy.negative(a=x).item() == ms.numpy.negative(x=x).item() == -6
    with pytest.raises(TypeError, match="the same argument"):
        ms.numpy.negative(a=x, x=x)
    matrix = ms.COOTensor(ms.Tensor([[0, 1]]), x, (1, 2))
    assert ms.COOTensor(coo_tensor=matrix).to_dense().tolist() == [[0, 6]]


class Scale(_Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(x)
        ctx.factor = factor
        return x * factor

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensors[0] + ctx.factor, None


@both_modes
def test_a_function_gives_its_own_gradient(prepare):
    value, gradient = prepare(ms.value_and_grad(lambda x: Scale.apply(x, 2)))(ms.Tensor([3.0]))
    assert (value.item(), gradient.item()) == (6, 5)


@both_modes
def test_the_executor_switches_gradients_off(prepare):
    def f(x):
        before = _pynative_executor.enable_grad()
        _pynative_executor.set_enable_grad(False)
        constant = x * 1
        _pynative_executor.set_enable_grad(before)
        return x * constant

    assert prepare(ms.grad(f))(ms.Tensor(3.0)).item() == 3


def test_the_private_helpers_of_initializers():
    assert initializer._calculate_gain("leaky_relu") == pytest.approx(1.41414286)
    assert initializer._calculate_correct_fan((2, 3, 4), "FAN_OUT") == 8
