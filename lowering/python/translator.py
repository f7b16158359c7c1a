"""Translation of a function's Python syntax tree to `pyfront`."""

import ast
from collections.abc import Callable, Sequence
from itertools import chain, count
from typing import Any

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, SSAValue

from msir.dialects import pyfront as py
from msir.dialects.diagnostics import Position
from msir.dialects.locations import location_at
from msir.dialects.names import suggest_name
from msir.lowering.python import scopes
from msir.lowering.python.source import Definition, Source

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
    ast.TryStar: "except*",
}

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def translate_function(source: Source) -> Block:
    """Return a block that ends with the function's op.

    Each default value is the placeholder `...`, because the live function holds the real one.
    """
    translator = _Translator(source)
    return translator.block(lambda: translator.function(source.node, live=True))


def _stars(nodes: Sequence[ast.expr]) -> list[str]:
    return ["*" if isinstance(node, ast.Starred) else "" for node in nodes]


def _if_any(marks: list[str]) -> list[str]:
    return marks if any(marks) else []


class _Translator:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._block = Block()
        self._temporaries = count()
        self._locals: list[str] = []

    def _location(self, node: Any) -> LocationAttr:
        # The syntax tree counts columns in UTF-8 bytes, and locations count characters.
        column = len(
            self._source.lines[node.lineno - 1].encode()[: node.col_offset].decode(errors="ignore")
        )
        return location_at(Position(self._source.file, node.lineno, column + 1))

    def _name(self, name: str) -> str:
        owner = (self._source.class_name or "").lstrip("_")
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{owner}{name}" if owner and is_private else name

    def _add(self, kind: type[py.PyOp], node: ast.AST, /, *operands: SSAValue, **rest: Any) -> Any:
        """Append an op, and return its result if it has one."""
        op = kind.of(self._location(node), *operands, **rest)
        self._block.add_op(op)
        if isinstance(op, py.Load | py.GetAttr | py.Store) and not op.label.startswith("$"):
            suggest_name(op.result if kind.gives_value else operands[0], op.label)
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
        # Python refuses to read or write a very long int in decimal.
        is_huge = type(value) is int and value > 10**100
        return self._add(py.Constant, node, label=hex(value) if is_huge else repr(value))

    def _optional(self, node: ast.AST, part: ast.expr | None) -> Any:
        return self._constant(node, None) if part is None else self._value(part)

    def _truth(self, node: ast.expr) -> Any:
        return self._add(py.Truth, node, self._value(node))

    def function(self, node: Definition, live: bool = False) -> Any:
        defaults = [
            self._constant(value, ...) if live else self._value(value)
            for value in scopes.defaults_of(node.args).values()
        ]
        if isinstance(node, ast.Lambda):
            statements: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            statements = node.body
        nodes = list(scopes.own_nodes(ast.Module(statements, [])))
        names = scopes.names_of(node.args, nodes, self._name)
        is_generator = any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in nodes)
        outer, self._locals = self._locals, names.locals
        if isinstance(node, ast.AsyncFunctionDef):
            body = self.block(lambda: self._unsupported(node))
        else:
            body = self._suite(statements)
        self._locals = outer
        return self._add(
            py.Function,
            node,
            *defaults,
            label=getattr(node, "name", "<lambda>"),
            blocks=[body],
            parameters=names.parameters,
            locals=list(dict.fromkeys(names.locals)),
            captured=names.captured,
            globals=names.globals,
            kind=["generator"] * is_generator,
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
                test = self._truth(node.test)
                blocks = [self._suite(node.body), self._suite(node.orelse)]
                self._add(py.If, node, test, blocks=blocks)
            case ast.While():
                testing = self._yielding(node.test, self._truth)
                blocks = [testing, self._suite(node.body), self._suite(node.orelse)]
                self._add(py.While, node, blocks=blocks)
            case ast.For():
                items = self._value(node.iter)
                name, body = self._binding(node.target, lambda: self._statements(node.body))
                self._add(py.For, node, items, label=name, blocks=[body, self._suite(node.orelse)])
            case ast.With():
                self._with(node, node.items)
            case ast.Try():
                self._try(node)
            case ast.Match():
                self._cases(self._value(node.subject), node.cases)
            case ast.Raise():
                values = [self._value(part) for part in (node.exc, node.cause) if part]
                self._add(py.Raise, node, *values)
            case ast.Assert():
                test = self._truth(node.test)
                message = self._yielding(node.msg) if node.msg else Block()
                self._add(py.Assert, node, test, blocks=[message])
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._define(node)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case _:
                self._unsupported(node)

    def _try(self, node: ast.Try) -> None:
        blocks = [self._suite(part) for part in (node.body, node.orelse, node.finalbody)]
        for handler in node.handlers:
            kinds = handler.type or ast.copy_location(ast.Constant(None), handler)
            blocks += [self._yielding(kinds), self._suite(handler.body)]
        names = [self._name(handler.name or "") for handler in node.handlers]
        self._add(py.Try, node, blocks=blocks, names=names)

    def _cases(self, subject: SSAValue, cases: Sequence[ast.match_case]) -> None:
        """Translate the cases of a `match` to a chain of `if` statements."""
        if not cases:
            return
        node, guard = cases[0].pattern, cases[0].guard
        names = list(dict.fromkeys(map(self._name, scopes.bound_names(list(ast.walk(node))))))
        outcome = self._add(py.Match, node, subject, self._pattern(node), names=names)

        def part(position: int) -> Any:
            return self._add(py.GetItem, node, outcome, self._constant(node, position))

        def bind() -> None:
            for position, name in enumerate(names, 1):
                self._add(py.Store, node, part(position), label=name)

        def guarded(condition: ast.expr) -> Any:
            bind()
            return self._truth(condition)

        def body() -> None:
            if guard is None:
                bind()
            self._statements(cases[0].body)

        test = part(0)
        if guard is not None:
            failed = self._yielding(guard, lambda at: self._constant(at, False))
            test = self._add(
                py.Choose, guard, test, blocks=[self._yielding(guard, guarded), failed]
            )
        blocks = [self.block(body), self.block(lambda: self._cases(subject, cases[1:]))]
        self._add(py.If, node, test, blocks=blocks)

    def _pattern(self, node: ast.pattern) -> Any:
        def made(kind: str, *parts: SSAValue, names: Sequence[str | None] = ()) -> Any:
            mangled = [self._name(name) for name in names if name]
            return self._add(py.Pattern, node, *parts, label=kind, names=mangled)

        match node:
            case ast.MatchValue(value):
                return made("==", self._value(value))
            case ast.MatchSingleton(constant):
                return made("is", self._constant(node, constant))
            case ast.MatchAs(inner, name):
                return made("as", *([self._pattern(inner)] if inner else []), names=[name])
            case ast.MatchStar(name):
                return made("star", names=[name])
            case ast.MatchOr(patterns):
                return made("or", *map(self._pattern, patterns))
            case ast.MatchSequence(patterns):
                return made("sequence", *map(self._pattern, patterns))
            case ast.MatchMapping(keys, patterns, rest):
                entries = zip(map(self._value, keys), map(self._pattern, patterns))
                return made("mapping", *chain.from_iterable(entries), names=[rest])
        assert isinstance(node, ast.MatchClass)
        parts = map(self._pattern, [*node.patterns, *node.kwd_patterns])
        return made("class", self._value(node.cls), *parts, names=node.kwd_attrs)

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        decorators = [(decorator, self._value(decorator)) for decorator in node.decorator_list]
        function = self.function(node)
        for decorator, value in reversed(decorators):
            function = self._add(py.Call, decorator, value, function)
        self._add(py.Store, node, function, label=self._name(node.name))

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
        """Return the name that a `for` or `with` binds, and a body that unpacks it if needed."""
        if isinstance(target, ast.Name):
            return self._name(target.id), self.block(fill)
        name = f"$item{next(self._temporaries)}"
        self._locals.append(name)

        def unpack_and_fill() -> None:
            if target is not None:
                self._assign(target, self._add(py.Load, target, label=name))
            fill()

        return name, self.block(unpack_and_fill)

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
                owner = self._value(target.value)
                self._add(py.SetAttr, target, owner, value, label=self._name(target.attr))
            case ast.Subscript():
                container, key = self._value(target.value), self._value(target.slice)
                self._add(py.SetItem, target, container, key, value)
            case ast.Tuple() | ast.List():
                items = self._add(py.Unpack, target, value, marks=_stars(target.elts))
                for position, part in enumerate(target.elts):
                    item = self._add(py.GetItem, part, items, self._constant(part, position))
                    self._assign(part.value if isinstance(part, ast.Starred) else part, item)

    def _augment(self, node: ast.AugAssign) -> None:
        target, symbol = node.target, f"{_SYMBOLS[type(node.op)]}="

        def updated(old: SSAValue) -> Any:
            return self._add(py.Binary, node, old, self._value(node.value), label=symbol)

        if isinstance(target, ast.Name):
            name = self._name(target.id)
            new = updated(self._add(py.Load, target, label=name, fallback=["global"]))
            self._add(py.Store, target, new, label=name)
        elif isinstance(target, ast.Attribute):
            owner, name = self._value(target.value), self._name(target.attr)
            new = updated(self._add(py.GetAttr, target, owner, label=name))
            self._add(py.SetAttr, target, owner, new, label=name)
        else:
            place = self._value(target.value), self._value(target.slice)
            new = updated(self._add(py.GetItem, target, *place))
            self._add(py.SetItem, target, *place, new)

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
        return values, _stars(nodes)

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
                bounds = [
                    self._optional(node, part) for part in (node.lower, node.upper, node.step)
                ]
                return self._add(py.Slice, node, *bounds)
            case ast.UnaryOp(op, operand):
                value = self._truth(operand) if isinstance(op, ast.Not) else self._value(operand)
                return self._add(py.Unary, node, value, label=_SYMBOLS[type(op)])
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._add(
                    py.Binary, node, self._value(left), self._value(right), label=_SYMBOLS[type(op)]
                )
            case ast.Compare():
                symbols = [_SYMBOLS[type(op)] for op in node.ops]
                value, blocks = self._value(node.left), list(map(self._yielding, node.comparators))
                return self._add(py.Chain, node, value, blocks=blocks, operators=symbols)
            case ast.BoolOp(op, [first, rest, *others]):
                if others:
                    rest = ast.copy_location(ast.BoolOp(op, [rest, *others]), rest)
                value, blocks = self._value(first), [self._yielding(rest)]
                return self._add(
                    py.ShortCircuit, node, value, label=_SYMBOLS[type(op)], blocks=blocks
                )
            case ast.IfExp():
                test = self._truth(node.test)
                blocks = [self._yielding(node.body), self._yielding(node.orelse)]
                return self._add(py.Choose, node, test, blocks=blocks)
            case ast.Tuple() | ast.List() | ast.Set():
                values, marks = self._starred(node.elts)
                kind = _COLLECTIONS[type(node)]
                return self._add(py.Collect, node, *values, label=kind, marks=_if_any(marks))
            case ast.Dict():
                return self._dict(node)
            case ast.Call():
                callee, (values, marks) = self._value(node.func), self._starred(node.args)
                values += [self._value(keyword.value) for keyword in node.keywords]
                marks += [keyword.arg or "**" for keyword in node.keywords]
                return self._add(py.Call, node, callee, *values, marks=_if_any(marks))
            case ast.JoinedStr():
                return self._add(py.Concat, node, *map(self._value, node.values))
            case ast.FormattedValue():
                return self._field(node)
            case ast.Yield():
                return self._add(py.Suspend, node, self._optional(node, node.value))
            case ast.YieldFrom():
                return self._add(
                    py.Suspend, node, self._value(node.value), **{"from": ["iterable"]}
                )
            case ast.Lambda():
                return self.function(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(node)
        return self._unsupported(node)

    def _dict(self, node: ast.Dict) -> Any:
        values, marks = [], []
        for key, value in zip(node.keys, node.values):
            if key is None:
                values += [self._value(value)]
                marks += ["**"]
            else:
                values += [self._value(key), self._value(value)]
                marks += ["", ""]
        return self._add(py.Dict, node, *values, marks=_if_any(marks))

    def _field(self, node: ast.FormattedValue) -> Any:
        value = self._value(node.value)
        spec = self._value(node.format_spec) if node.format_spec else self._constant(node, "")
        conversion = chr(node.conversion) if node.conversion > 0 else ""
        return self._add(py.Format, node, value, spec, label=conversion)

    def _comprehension(self, node: Comprehension) -> Any:
        items, kind = self._value(node.generators[0].iter), _COMPREHENSIONS[type(node)]
        targets = scopes.comprehension_targets(node.generators)
        names = list(dict.fromkeys(self._name(target.id) for target in targets))
        body = self.block(lambda: self._clause(node, 0, items))
        return self._add(py.Comprehension, node, label=kind, blocks=[body], locals=names)

    def _clause(self, node: Comprehension, number: int, items: SSAValue) -> None:
        clause = node.generators[number]

        def filtered(tests: Sequence[ast.expr]) -> None:
            if tests:
                test, passed = self._truth(tests[0]), self.block(lambda: filtered(tests[1:]))
                self._add(py.If, tests[0], test, blocks=[passed, Block()])
            elif number + 1 < len(node.generators):
                self._clause(node, number + 1, self._value(node.generators[number + 1].iter))
            elif isinstance(node, ast.DictComp):
                key, value = self._value(node.key), self._value(node.value)
                self._add(py.Element, node, self._add(py.Collect, node, key, value, label="tuple"))
            else:
                self._add(py.Element, node, self._value(node.elt))

        name, body = self._binding(clause.target, lambda: filtered(clause.ifs))
        self._add(py.For, node, items, label=name, blocks=[body, Block()])
