"""Random programs over `ge` operators, which run eagerly and can be staged as a module."""

from contextlib import suppress
from math import prod

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region

from fuzz import Fault, origin
from fuzz.rounding import MOST_ELEMENTS, Unsuitable, Value, computed
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.ge.prototype import REQUIRED
from msir.dialects.symbolic import ShapeEnv, require_shape
from msir.dialects.symbols import declare_symbols, settle
from msir.lowering.rewriting import value_of
from msir.runtime.tensor import rules, spec_of_tensor, wrap
from msir.runtime.tensor.dispatch import apply, apply_all
from msir.runtime.tensor.graph import Graph, building, current_graph, new_block

EXTENTS = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33, 70)
DTYPES = (
    *[t.F32] * 9,
    t.F64,
    t.F16,
    t.BF16,
    t.I32,
    t.I32,
    t.I64,
    t.I8,
    t.U8,
    t.I16,
    t.U32,
    t.U64,
    t.BOOL,
)


def ancestors(outputs):
    """The Values that `outputs` depend on, each after its operands."""
    values = {}
    for output in outputs:
        output.ancestry(values)
    return values


def stage(outputs, symbolic=lambda spec, env: spec):
    """A module that computes `outputs`, and its inputs. `symbolic` may give their Specs symbols."""
    values, env = ancestors(outputs), ShapeEnv()
    inputs = [value for value in values if not value.function and not value.is_constant]
    graph = Graph(new_block([symbolic(t.spec_of_array(value.array), env) for value in inputs]))
    graph.symbols = env
    tensors = dict(zip(inputs, map(wrap, graph.block.args)))
    with building(graph):
        for value in values:
            if value.function:
                tensors[value] = value.function(*(tensors[operand] for operand in value.operands))
            elif value.is_constant:
                tensors[value] = wrap(graph.constant(value.array))
        results = [value_of(tensors[output]) for output in outputs]
    graph.insert(func.ReturnOp(*results))
    types = graph.block.arg_types, [result.type for result in results]
    module = ModuleOp([func.FuncOp("main", types, Region(graph.block))])
    declare_symbols(module, env)
    settle(module)
    return module, [value.array for value in inputs]


class Recipe:
    def __init__(self, random):
        self.random, self.numbers = random, np.random.default_rng(random.getrandbits(32))
        self.has_specials = random.random() < 0.25
        self.values = []
        self.leaf(self.shape(), random.choice(DTYPES))
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        steps += [self.step_arithmetic] * 5 + [self.step_any] * 4
        wanted = len(self.values) + random.randint(2, 20)
        for _ in range(200):
            if len(self.values) < wanted:
                # Steps are drawn freely, and the operators' own checks reject ill-typed ones.
                with (
                    suppress(Unsuitable, TypeError, ValueError, IndexError, NotImplementedError),
                    np.errstate(all="ignore"),
                ):
                    random.choice(steps)(self.pick())
        results = [value for value in self.values if value.function] or self.values
        used = {operand for value in results for operand in value.operands}
        self.outputs = [value for value in results if value not in used or random.random() < 0.1]

    def shape(self, rank=None):
        rank = self.random.choice((0, 1, 2, 2, 2, 3, 3, 4, 4)) if rank is None else rank
        while prod(shape := [self.extent() for _ in range(rank)]) > MOST_ELEMENTS // 2:
            pass
        return tuple(shape)

    def extent(self):
        return self.random.choice(EXTENTS) if self.random.random() > 0.01 else 0

    def flip(self):
        return self.random.random() < 0.5

    def axis(self, x):
        return self.random.randrange(-len(x.shape), len(x.shape))

    def pick(self):
        return self.values[-1] if self.flip() else self.random.choice(self.values)

    def given(self, array):
        return Value(array, [array] * 3, is_constant=self.random.random() < 0.3)

    def leaf(self, shape, dtype):
        if prod(shape) > MOST_ELEMENTS:
            raise Unsuitable
        if self.random.random() < 0.2:
            array = np.full(shape, self.random.choice((0, 1, 1, -1, 2, 3)))
        elif dtype.is_float and self.flip():
            array = self.numbers.standard_normal(shape)
        else:
            array = self.numbers.integers(-4, 6, shape) / (2 if dtype.is_float else 1)
        array = np.array(array if dtype.is_float else np.asarray(array, int)).astype(dtype.numpy)
        if dtype is t.BOOL and self.flip():
            array = np.asarray(self.numbers.random(shape) < 0.5)
        if self.has_specials and array.size:
            specials = (np.nan, np.inf, -np.inf, -0.0) if dtype.is_float else dtype.limits
            array.flat[self.random.randrange(array.size)] = self.random.choice(specials)
        value = self.given(array)
        if not self.values:
            self.values.append(value)
        return value

    def like(self, shape, dtype):
        """A value of this type, an earlier one if possible."""
        known = [
            value for value in self.values if (value.shape, value.dtype) == (tuple(shape), dtype)
        ]
        return (
            self.random.choice(known)
            if known and self.random.random() < 0.7
            else self.leaf(tuple(shape), dtype)
        )

    def partner(self, x, dtype=None):
        """A value that broadcasts with `x`."""
        shape = x.shape
        if self.flip():
            shape = [n if self.flip() else 1 for n in shape[self.random.randint(0, len(shape)) :]]
        return self.like(shape, dtype or x.dtype)

    def add(self, names, function, *operands):
        self.values.append(computed(self.numbers, names, function, operands))

    def use(self, operator, *inputs, **attrs):
        """Record an operator. Its inputs are Values, lists of them, or static numbers."""
        operands = [
            part
            for item in inputs
            for part in (item if isinstance(item, list) else [item])
            if isinstance(part, Value)
        ]
        choice = self.random.randrange(12)

        def function(*tensors):
            supply = iter(tensors)

            def wire(item):
                if isinstance(item, list):
                    return tuple(map(wire, item))
                return next(supply) if isinstance(item, Value) else item

            wired = list(map(wire, inputs))
            try:
                results = apply_all(operator, *wired, **attrs)
            except (AssertionError, AttributeError, KeyError, ZeroDivisionError) as error:
                sample = f"{[str(spec_of_tensor(tensor)) for tensor in tensors]} {attrs}: {error!r}"
                raise Fault(f"{operator.name} crashes: {origin(error)}", sample) from None
            return results[choice % len(results)]

        self.add([operator.__name__], function, *operands)

    def step_any(self, x):
        """Any operator that needs only tensors, so that new ones are covered automatically."""
        operator = self.random.choice(
            [
                operator
                for operator in ge.OPERATORS.values()
                if (operator in rules.kernel or operator in rules.composite)
                and operator.inputs
                and not operator.in_place
                and operator is not ge.Data
                and operator.__module__.startswith("msir.dialects")
                and not any(port.static or port.kind == "dynamic" for port in operator.inputs)
                and not any(attr.default is REQUIRED for attr in operator.attrs)
            ]
        )
        others = [self.partner(x) for port in operator.inputs[1:] if port.kind == "required"]
        specs = [t.spec_of_array(value.array) for value in (x, *others)]
        # Later steps would take an extent from data for a constant.
        if any(t.UNKNOWN_EXTENT in spec.shape for spec in ge.Node.of(operator, specs, {}).infer()):
            raise Unsuitable
        self.use(operator, x, *others)

    def step_arithmetic(self, x):
        if self.random.random() < 0.3:
            return self.use(self.random.choice((ge.Relu, ge.Neg, ge.Exp, ge.Tanh, ge.Sigmoid)), x)
        operator = self.random.choice(
            (ge.Add, ge.Add, ge.Mul, ge.Mul, ge.Sub, ge.RealDiv, ge.Maximum)
        )
        self.use(operator, *self.random.sample([x, self.partner(x)], 2))

    def step_select(self, x):
        self.use(ge.SelectV2, self.partner(x, t.BOOL), x, self.partner(x))

    def step_cast(self, x):
        dtype = self.random.choice(DTYPES)
        if x.dtype.is_float and dtype.is_integer:
            low, high = dtype.limits
            # Converting an out-of-range float to an integer is CPU-dependent.
            if not ((x.array.astype(float) >= low) & (x.array.astype(float) < high)).all():
                raise Unsuitable
        self.use(ge.Cast, x, dst_type=dtype.code)

    def step_reshape(self, x):
        shape, rest = [], x.array.size
        for _ in range(self.random.randint(0, 3)):
            shape.append(self.random.choice([n for n in range(1, rest + 1) if rest % n == 0]))
            rest //= shape[-1]
        self.use(ge.Reshape, x, tuple(self.random.sample([*shape, rest], len(shape) + 1)))

    def step_transpose(self, x):
        self.use(ge.Transpose, x, tuple(self.random.sample(range(len(x.shape)), len(x.shape))))

    def step_broadcast(self, x):
        lead = self.shape(self.random.randint(0, 1))
        self.use(
            ge.BroadcastTo,
            x,
            (*lead, *(self.random.randint(1, 4) if n == 1 else n for n in x.shape)),
        )

    def step_concatenate(self, x):
        axis = self.axis(x)
        parts = [x]
        for _ in range(self.random.randint(1, 2)):
            shape = list(x.shape)
            shape[axis] = shape[axis] if self.flip() else self.extent()
            parts.insert(self.flip(), self.like(shape, x.dtype))
        self.use(ge.ConcatV2, parts, axis, N=len(parts))

    def step_split(self, x):
        self.use(ge.Split, self.axis(x), x, num_split=self.random.randint(1, 4))

    def step_slice(self, x):
        strides = tuple(self.random.choice((1, 1, 1, 2, 3, -1, -2)) for _ in x.shape)
        begin = tuple(self.random.randint(-n, n - 1) for n in x.shape)
        end = tuple(self.random.randint(-n - 1, n + 1) for n in x.shape)
        ones = 2 ** len(x.shape) - 1
        masks = {
            name: self.random.randint(0, ones) | self.random.randint(0, ones)
            for name in ("begin_mask", "end_mask")
        }
        self.use(ge.StridedSlice, x, begin, end, strides, **masks)

    def step_update(self, x):
        strides = [self.random.choice((1, 1, 2)) for _ in x.shape]
        begin = [self.random.randrange(n) for n in x.shape]
        shape = [
            self.random.randint(1, len(range(start, n, step)))
            for start, n, step in zip(begin, x.shape, strides)
        ]
        self.use(ge.SliceUpdate, x, self.like(shape, x.dtype), begin=begin, strides=strides)

    def step_index(self, x):
        depth, count = self.random.randint(1, len(x.shape)), self.random.randint(1, 6)
        indices = self.given(
            self.numbers.integers(0, x.shape[:depth], (count, depth)).astype(
                self.random.choice(("i4", "i8"))
            )
        )
        if self.flip():
            return self.use(ge.GatherNd, x, indices)
        operator = self.random.choice((ge.TensorScatterAdd, ge.TensorScatterUpdate))
        self.use(operator, x, indices, self.like((count, *x.shape[depth:]), x.dtype))

    def step_reduce(self, x):
        operator = self.random.choice(
            (ge.ReduceSum, ge.ReduceSum, ge.ReduceMean, ge.ReduceMax, ge.ReduceMin, ge.ReduceAny)
        )
        self.use(
            operator,
            x,
            tuple({self.axis(x) % len(x.shape) for _ in range(self.random.randint(1, 3))}),
            keep_dims=self.flip(),
        )

    def step_along_axis(self, x):
        match self.random.randrange(3):
            case 0:
                self.use(ge.Cumsum, x, self.axis(x), exclusive=self.flip(), reverse=self.flip())
            case 1:
                self.use(
                    self.random.choice((ge.SoftmaxV2, ge.LogSoftmaxV2)), x, axes=[self.axis(x)]
                )
            case _:
                self.use(self.random.choice((ge.ArgMaxV2, ge.ArgMin)), x, self.axis(x))

    def step_matmul(self, x):
        left, right, columns = self.flip(), self.flip(), self.extent()
        inner = x.shape[-2 if left else -1]
        other = self.like(
            (
                *x.shape[self.random.randint(0, len(x.shape) - 2) : -2],
                *((columns, inner) if right else (inner, columns)),
            ),
            x.dtype,
        )
        if len(x.shape) > 2:
            return self.use(ge.BatchMatMul, x, other, adj_x1=left, adj_x2=right)
        bias = self.like([columns], x.dtype) if self.flip() else None
        self.use(ge.MatMul, x, other, bias, transpose_x1=left, transpose_x2=right)

    def step_window(self, x):
        if len(x.shape) != 4:
            x = self.leaf(
                (
                    self.random.randint(1, 2),
                    self.random.choice((1, 2, 3, 4, 8)),
                    self.random.randint(1, 9),
                    self.random.randint(1, 9),
                ),
                t.F32,
            )

        def pair(most):
            return [self.random.randint(1, most) for _ in range(2)]

        common = {
            "strides": [1, 1, *pair(2)],
            "pads": [self.random.randint(0, 1) for _ in range(4)],
            "data_format": "NCHW",
        }
        if self.random.random() < 0.25:
            return self.use(
                ge.MaxPoolV3, x, ksize=[1, 1, *pair(3)], padding_mode="CALCULATED", **common
            )
        groups = self.random.choice((1, 1, 2, x.shape[1] or 1))
        filter = self.like(
            (groups * self.random.choice((1, 2, 3, 9)), x.shape[1] // groups, *pair(3)), x.dtype
        )
        # Whether padding times infinity is NaN depends on how the padding is made.
        if (
            not np.isfinite(filter.array).all()
            or x.array.size * filter.array.size > 30_000 * x.shape[1]
        ):
            raise Unsuitable
        common |= {"dilations": [1, 1, *pair(2)], "groups": groups}
        self.use(
            ge.Conv2D,
            x,
            filter,
            self.like(filter.shape[:1], x.dtype) if self.flip() else None,
            **common,
        )
        dy = self.values[-1]
        if self.flip() and np.isfinite(dy.array).all():
            if self.flip():
                return self.use(ge.Conv2DBackpropInput, x.shape, filter, dy, **common)
            self.use(ge.Conv2DBackpropFilter, x, filter.shape, dy, **common)

    def step_branch(self, x):
        arms = self.random.sample(
            [
                lambda a, b: apply(ge.Add, a, b),
                lambda a, b: a,
                lambda a, b: b,
                lambda a, b: apply(ge.Maximum, a, b),
            ],
            2,
        )

        def function(condition, *tensors):
            if (graph := current_graph()) is None:
                return arms[not condition._array()](*tensors)
            require_shape(*(tensor.shape for tensor in tensors))
            built = []
            for arm in arms:
                with graph.inside(new_block()) as block:
                    built.append((block, [value_of(arm(*tensors))]))
            return wrap(graph.if_(value_of(condition), *built)[0])

        self.add(["Add"], function, self.like((), t.BOOL), x, self.like(x.shape, x.dtype))

    def step_loop(self, x):
        kept, backwards = self.random.randrange(2), tuple(reversed(range(len(x.shape))))
        body = self.random.choice(
            [
                lambda a, b: (b, a),
                lambda a, b: (b, apply(ge.Add, a, b)),
                lambda a, b: (apply(ge.Sub, a, b), b),
                lambda a, b: (apply(ge.Reshape, apply(ge.Transpose, a, backwards), a.shape), a),
            ]
        )

        def function(iterations, *state):
            if (graph := current_graph()) is None:
                for _ in range(int(iterations._array())):
                    state = body(*state)
                return state[kept]
            require_shape(*(tensor.shape for tensor in state))
            zero, one = (wrap(np.array(n, np.int32)) for n in (0, 1))
            initial = [
                value_of(tensor)
                for tensor in (apply(ge.Less, zero, iterations), iterations, *state)
            ]
            with graph.inside(
                new_block([spec_of_tensor(tensor) for tensor in (iterations, *state)])
            ) as block:
                left, *carried = map(wrap, block.args)
                left = apply(ge.Sub, left, one)
                following = [
                    value_of(tensor)
                    for tensor in (apply(ge.Less, zero, left), left, *body(*carried))
                ]
            return wrap(graph.while_(initial, block, following)[1 + kept])

        self.add(
            ["Add"],
            function,
            self.given(np.array(self.random.randint(0, 3), np.int32)),
            x,
            self.like(x.shape, x.dtype),
        )
