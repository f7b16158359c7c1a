"""From a function's syntax tree to `pyfront`, one construct at a time."""

import ast
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, SSAValue

from msir.dialects import pyfront as py
from msir.dialects.diagnostics import Position, location_at
from msir.lowering.frontend.source import Definition, Source

_SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.MatMult: "@", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.LShift: "<<", ast.RShift: ">>", ast.UAdd: "+", ast.USub: "-", ast.Invert: "~",
    ast.Not: "not", ast.And: "and", ast.Or: "or", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<",
    ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Is: "is", ast.IsNot: "is not", ast.In: "in",
    ast.NotIn: "not in",
}  # fmt: skip
_COLLECTIONS: dict[type, str] = {ast.Tuple: "tuple", ast.List: "list", ast.Set: "set"}
_COMPREHENSIONS: dict[type, str] = {
    ast.ListComp: "list",
    ast.SetComp: "set",
    ast.DictComp: "dict",
    ast.GeneratorExp: "generator",
}
_UNSUPPORTED: dict[type, str] = {
    ast.ClassDef: "a class definition",
    ast.Match: "a match statement",
    ast.TryStar: "except*",
    ast.Yield: "yield",
    ast.YieldFrom: "yield from",
}

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def import_function(source: Source) -> Block:
    """A block that ends with the function. Its defaults are `...`: the live function has them."""
    importer = _Importer(source)
    return importer.block(lambda: importer.function(source.node, live=True))


def _own_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """The nodes under `root` that run in its scope, or in that of its comprehensions."""
    for child in ast.iter_child_nodes(root):
        yield child
        if not isinstance(child, Definition | ast.ClassDef):
            yield from _own_nodes(child)


def _targets(clauses: Sequence[ast.AST]) -> list[ast.Name]:
    targets = (
        node
        for clause in clauses
        if isinstance(clause, ast.comprehension)
        for node in ast.walk(clause.target)
    )
    return [
        node for node in targets if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]


def _bound_names(nodes: Sequence[ast.AST]) -> Iterator[str]:
    private = set(_targets(nodes))
    for node in nodes:
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()) if node not in private:
                yield node.id
            case (
                ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler()
            ) if node.name:
                yield node.name
            case ast.alias():
                yield node.asname or node.name.partition(".")[0]


class _Importer:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._block = Block()
        self._temporaries = count()
        self._locals: list[str] = []

    def _location(self, node: Any) -> LocationAttr:
        # The tree counts columns in bytes.
        column = len(
            self._source.lines[node.lineno - 1].encode()[: node.col_offset].decode(errors="ignore")
        )
        return location_at(Position(self._source.file, node.lineno, column + 1))

    def _name(self, name: str) -> str:
        owner = (self._source.class_name or "").lstrip("_")
        return (
            f"_{owner}{name}"
            if owner and name.startswith("__") and not name.endswith("__")
            else name
        )

    def _add(self, kind: type[py.PyOp], node: ast.AST, *operands: SSAValue, **rest: Any) -> Any:
        """The op's result, if it has one."""
        op = kind.of(self._location(node), *operands, **rest)
        self._block.add_op(op)
        return op.result if kind.gives_value else None

    def block(self, fill: Callable[[], object]) -> Block:
        outer, self._block = self._block, Block()
        fill()
        block, self._block = self._block, outer
        return block

    def _suite(self, statements: Sequence[ast.stmt]) -> Block:
        return self.block(lambda: self._statements(statements))

    def _statements(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _yielding(
        self, node: ast.expr, evaluate: Callable[[ast.expr], SSAValue] | None = None
    ) -> Block:
        return self.block(lambda: self._add(py.Yield, node, (evaluate or self._value)(node)))

    def _constant(self, node: ast.AST, value: Any) -> Any:
        return self._add(
            py.Constant,
            node,
            label=hex(value) if type(value) is int and value > 10**100 else repr(value),
        )

    def _optional(self, node: ast.AST, part: ast.expr | None) -> Any:
        return self._constant(node, None) if part is None else self._value(part)

    def _truth(self, node: ast.expr) -> Any:
        return self._add(py.Truth, node, self._value(node))

    def function(self, node: Definition, live: bool = False) -> Any:
        signature = node.args
        positional = [*signature.posonlyargs, *signature.args]
        defaults = dict(
            zip(positional[len(positional) - len(signature.defaults) :], signature.defaults)
        )
        defaults |= {
            name: value for name, value in zip(signature.kwonlyargs, signature.kw_defaults) if value
        }
        values = [
            self._constant(value, ...) if live else self._value(value)
            for value in defaults.values()
        ]

        def spelt(arguments: Sequence[ast.arg | None], stars: str = "") -> list[str]:
            return [stars + self._name(a.arg) + "=" * (a in defaults) for a in arguments if a]

        parameters = [
            *spelt(signature.posonlyargs),
            *["/"] * bool(signature.posonlyargs),
            *spelt(signature.args),
            *(spelt([signature.vararg], "*") or ["*"] * bool(signature.kwonlyargs)),
            *spelt(signature.kwonlyargs),
            *spelt([signature.kwarg], "**"),
        ]
        statements = (
            [ast.copy_location(ast.Return(node.body), node.body)]
            if isinstance(node, ast.Lambda)
            else node.body
        )
        nodes = list(_own_nodes(ast.Module(list(statements), [])))
        globals_, nonlocals = (
            [self._name(name) for n in nodes if isinstance(n, kind) for name in n.names]
            for kind in (ast.Global, ast.Nonlocal)
        )
        others = {*globals_, *nonlocals, *(name.strip("*=") for name in parameters)}
        outer, self._locals = (
            self._locals,
            [name for name in map(self._name, _bound_names(nodes)) if name not in others],
        )
        lazy = next(
            (n for n in nodes if isinstance(n, ast.Yield | ast.YieldFrom)),
            node if isinstance(node, ast.AsyncFunctionDef) else None,
        )
        body = (
            self._suite(statements) if lazy is None else self.block(lambda: self._unsupported(lazy))
        )
        own, self._locals = self._locals, outer
        inner = (name for n in nodes if isinstance(n, Definition) for name in ast.walk(n))
        captured = {self._name(name.id) for name in inner if isinstance(name, ast.Name)} & {
            *own,
            *others,
        }
        return self._add(
            py.Function,
            node,
            *values,
            label=getattr(node, "name", "<lambda>"),
            blocks=[body],
            parameters=parameters,
            locals=list(dict.fromkeys(own)),
            captured=sorted(captured),
            globals=globals_,
        )

    def _unsupported(self, node: ast.AST) -> Any:
        return self._add(py.Unsupported, node, label=_UNSUPPORTED.get(type(node), "async code"))

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr():
                self._value(node.value)
            case ast.Assign():
                value = self._value(node.value)
                for target in node.targets:
                    self._assign(target, value)
            case ast.AnnAssign():
                if node.value is not None:
                    self._assign(node.target, self._value(node.value))
            case ast.AugAssign():
                self._augment(node)
            case ast.Delete():
                for target in node.targets:
                    self._delete(target)
            case ast.Return():
                self._add(py.Return, node, self._optional(node, node.value))
            case ast.Break() | ast.Continue():
                self._add(py.Break if isinstance(node, ast.Break) else py.Continue, node)
            case ast.If():
                self._add(
                    py.If,
                    node,
                    self._truth(node.test),
                    blocks=[self._suite(node.body), self._suite(node.orelse)],
                )
            case ast.While():
                self._add(
                    py.While,
                    node,
                    blocks=[
                        self._yielding(node.test, self._truth),
                        self._suite(node.body),
                        self._suite(node.orelse),
                    ],
                )
            case ast.For():
                items = self._value(node.iter)
                name, body = self._binding(node.target, lambda: self._statements(node.body))
                self._add(py.For, node, items, label=name, blocks=[body, self._suite(node.orelse)])
            case ast.With():
                self._with(node, node.items)
            case ast.Try():
                blocks = [self._suite(part) for part in (node.body, node.orelse, node.finalbody)]
                for handler in node.handlers:
                    blocks += [
                        self._yielding(
                            handler.type or ast.copy_location(ast.Constant(None), handler)
                        ),
                        self._suite(handler.body),
                    ]
                self._add(
                    py.Try,
                    node,
                    blocks=blocks,
                    names=[self._name(handler.name or "") for handler in node.handlers],
                )
            case ast.Raise():
                self._add(
                    py.Raise, node, *(self._value(part) for part in (node.exc, node.cause) if part)
                )
            case ast.Assert():
                self._add(
                    py.Assert,
                    node,
                    self._truth(node.test),
                    blocks=[self._yielding(node.msg) if node.msg else Block()],
                )
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                decorators = [
                    (decorator, self._value(decorator)) for decorator in node.decorator_list
                ]
                function = self.function(node)
                for decorator, value in reversed(decorators):
                    function = self._add(py.Call, decorator, value, function)
                self._add(py.Store, node, function, label=self._name(node.name))
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case _:
                self._unsupported(node)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            bound = alias.asname or alias.name.partition(".")[0]
            if isinstance(node, ast.ImportFrom):
                value = self._add(
                    py.Import, node, label="." * node.level + (node.module or ""), name=[alias.name]
                )
            else:
                value = self._add(py.Import, node, label=alias.name)
                if alias.asname is None and bound != alias.name:
                    value = self._add(py.Import, node, label=bound)
            self._add(py.Store, node, value, label=self._name(bound))

    def _binding(self, target: ast.expr | None, fill: Callable[[], object]) -> tuple[str, Block]:
        """The name that a `for` or a `with` binds, and a body that takes it apart if need be."""
        if isinstance(target, ast.Name):
            return self._name(target.id), self.block(fill)
        name = f"$item{next(self._temporaries)}"
        self._locals.append(name)
        return name, self.block(
            lambda: [
                target and self._assign(target, self._add(py.Load, target, label=name)),
                fill(),
            ]
        )

    def _with(self, node: ast.With, items: Sequence[ast.withitem]) -> None:
        manager = self._value(items[0].context_expr)
        name, body = self._binding(
            items[0].optional_vars,
            lambda: self._with(node, items[1:]) if items[1:] else self._statements(node.body),
        )
        self._add(py.With, node, manager, label=name, blocks=[body])

    def _assign(self, target: ast.expr, value: SSAValue) -> Any:
        match target:
            case ast.Name():
                self._add(py.Store, target, value, label=self._name(target.id))
            case ast.Attribute():
                self._add(
                    py.SetAttr,
                    target,
                    self._value(target.value),
                    value,
                    label=self._name(target.attr),
                )
            case ast.Subscript():
                self._add(
                    py.SetItem, target, self._value(target.value), self._value(target.slice), value
                )
            case ast.Tuple() | ast.List():
                items = self._add(
                    py.Unpack,
                    target,
                    value,
                    marks=["*" * isinstance(part, ast.Starred) for part in target.elts],
                )
                for position, part in enumerate(target.elts):
                    item = self._add(py.GetItem, part, items, self._constant(part, position))
                    self._assign(part.value if isinstance(part, ast.Starred) else part, item)

    def _augment(self, node: ast.AugAssign) -> None:
        target = node.target
        place: list[SSAValue] = []
        options: dict[str, Any] = {}
        kinds: tuple[type[py.PyOp], type[py.PyOp]]
        if isinstance(target, ast.Name):
            kinds, options = (py.Load, py.Store), {"label": self._name(target.id)}
        elif isinstance(target, ast.Attribute):
            kinds, options, place = (
                (py.GetAttr, py.SetAttr),
                {"label": self._name(target.attr)},
                [self._value(target.value)],
            )
        else:
            kinds, place = (
                (py.GetItem, py.SetItem),
                [self._value(target.value), self._value(target.slice)],
            )
        old = self._add(kinds[0], target, *place, **options, fallback=[] if place else ["global"])
        new = self._add(
            py.Binary, node, old, self._value(node.value), label=_SYMBOLS[type(node.op)] + "="
        )
        self._add(kinds[1], target, *place, new, **options)

    def _delete(self, target: ast.expr) -> None:
        match target:
            case ast.Name():
                self._add(py.Delete, target, label=self._name(target.id))
            case ast.Subscript():
                self._add(py.DelItem, target, self._value(target.value), self._value(target.slice))
            case ast.Tuple() | ast.List():
                for part in target.elts:
                    self._delete(part)
            case _:
                self._add(py.Unsupported, target, label="deleting an attribute")

    def _starred(self, nodes: Sequence[ast.expr]) -> tuple[list[SSAValue], list[str]]:
        values = [
            self._value(node.value if isinstance(node, ast.Starred) else node) for node in nodes
        ]
        return values, ["*" * isinstance(node, ast.Starred) for node in nodes]

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return self._constant(node, node.value)
            case ast.Name():
                return self._add(py.Load, node, label=self._name(node.id))
            case ast.NamedExpr():
                value = self._value(node.value)
                self._assign(node.target, value)
                return value
            case ast.Attribute():
                return self._add(
                    py.GetAttr, node, self._value(node.value), label=self._name(node.attr)
                )
            case ast.Subscript():
                return self._add(py.GetItem, node, self._value(node.value), self._value(node.slice))
            case ast.Slice():
                return self._add(
                    py.Slice,
                    node,
                    *(self._optional(node, part) for part in (node.lower, node.upper, node.step)),
                )
            case ast.UnaryOp():
                operand = (
                    self._truth(node.operand)
                    if isinstance(node.op, ast.Not)
                    else self._value(node.operand)
                )
                return self._add(py.Unary, node, operand, label=_SYMBOLS[type(node.op)])
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._add(
                    py.Binary, node, self._value(left), self._value(right), label=_SYMBOLS[type(op)]
                )
            case ast.Compare():
                symbols = [_SYMBOLS[type(op)] for op in node.ops]
                return self._add(
                    py.Chain,
                    node,
                    self._value(node.left),
                    blocks=list(map(self._yielding, node.comparators)),
                    operators=symbols,
                )
            case ast.BoolOp(op, [first, *others]):
                rest = (
                    others[0]
                    if len(others) == 1
                    else ast.copy_location(ast.BoolOp(op, others), others[0])
                )
                return self._add(
                    py.ShortCircuit,
                    node,
                    self._value(first),
                    label=_SYMBOLS[type(op)],
                    blocks=[self._yielding(rest)],
                )
            case ast.IfExp():
                return self._add(
                    py.Choose,
                    node,
                    self._truth(node.test),
                    blocks=[self._yielding(node.body), self._yielding(node.orelse)],
                )
            case ast.Tuple() | ast.List() | ast.Set():
                values, marks = self._starred(node.elts)
                return self._add(
                    py.Collect,
                    node,
                    *values,
                    label=_COLLECTIONS[type(node)],
                    marks=marks * any(marks),
                )
            case ast.Dict():
                entries = [
                    (part, "" if key else "**")
                    for key, value in zip(node.keys, node.values)
                    for part in (key, value)
                    if part
                ]
                marks = [mark for _, mark in entries]
                return self._add(
                    py.Dict,
                    node,
                    *(self._value(part) for part, _ in entries),
                    marks=marks * any(marks),
                )
            case ast.Call():
                callee, (values, marks) = self._value(node.func), self._starred(node.args)
                values += [self._value(keyword.value) for keyword in node.keywords]
                marks += [keyword.arg or "**" for keyword in node.keywords]
                return self._add(py.Call, node, callee, *values, marks=marks * any(marks))
            case ast.JoinedStr():
                return self._add(py.Concat, node, *map(self._value, node.values))
            case ast.FormattedValue():
                value = self._value(node.value)
                spec = (
                    self._value(node.format_spec) if node.format_spec else self._constant(node, "")
                )
                return self._add(
                    py.Format,
                    node,
                    value,
                    spec,
                    label=chr(node.conversion) if node.conversion > 0 else "",
                )
            case ast.Lambda():
                return self.function(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                items = self._value(node.generators[0].iter)
                names = list(
                    dict.fromkeys(self._name(target.id) for target in _targets(node.generators))
                )
                body = self.block(lambda: self._clause(node, 0, items))
                return self._add(
                    py.Comprehension,
                    node,
                    label=_COMPREHENSIONS[type(node)],
                    blocks=[body],
                    locals=names,
                )
        return self._unsupported(node)

    def _clause(self, node: Comprehension, number: int, items: SSAValue) -> None:
        clause = node.generators[number]

        def filtered(tests: Sequence[ast.expr]) -> None:
            if tests:
                self._add(
                    py.If,
                    tests[0],
                    self._truth(tests[0]),
                    blocks=[self.block(lambda: filtered(tests[1:])), Block()],
                )
            elif number + 1 < len(node.generators):
                self._clause(node, number + 1, self._value(node.generators[number + 1].iter))
            elif isinstance(node, ast.DictComp):
                self._add(
                    py.Element,
                    node,
                    self._add(
                        py.Collect,
                        node,
                        self._value(node.key),
                        self._value(node.value),
                        label="tuple",
                    ),
                )
            else:
                self._add(py.Element, node, self._value(node.elt))

        name, body = self._binding(clause.target, lambda: filtered(clause.ifs))
        self._add(py.For, node, items, label=name, blocks=[body, Block()])
