"""Calls. The user's functions are imported and evaluated; the library's are simply made."""

import inspect
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import pyfront as py
from msir.dialects.diagnostics import is_refusal, refusal
from msir.lowering.frontend import builtins, control, operators, origins, recursion, strict
from msir.lowering.frontend.desugar import Desugar
from msir.lowering.frontend.guards import cell_value, class_attribute
from msir.lowering.frontend.importer import import_function
from msir.lowering.frontend.journal import PLACES
from msir.lowering.frontend.jumps import LowerJumps
from msir.lowering.frontend.machine import Machine
from msir.lowering.frontend.source import find_source
from msir.lowering.frontend.values import (
    Choice,
    Closure,
    Cursor,
    Span,
    Template,
    python_type,
    reachable,
    varies,
)
from msir.runtime.graph import building, not_constant
from msir.runtime.number import Number
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor

DEEPEST_CALL = 1000

_CHANGING_METHODS = frozenset({
    "append", "appendleft", "extend", "extendleft", "insert", "pop", "popleft", "popitem", "remove", "discard", "clear",
    "sort", "reverse", "rotate", "update", "setdefault", "add", "move_to_end",
})  # fmt: skip

_TAKING_CALLBACKS = frozenset({
    "sort", "reduce", "accumulate", "starmap", "groupby", "takewhile", "dropwhile", "filterfalse", "nlargest",
    "nsmallest", "cmp_to_key", "defaultdict",
})  # fmt: skip

_imported: weakref.WeakKeyDictionary[CodeType, dict[tuple[str, bool, Any], py.Function]] = (
    weakref.WeakKeyDictionary()
)


def simplifying_passes(is_strict: bool) -> list[Any]:
    return [*[strict.CheckStrict()] * is_strict, Desugar(), LowerJumps()]


def _definition(function: FunctionType, is_strict: bool) -> py.Function:
    code = function.__code__
    # Code objects compare equal across files.
    known, key = _imported.setdefault(code, {}), (code.co_filename, is_strict, code.co_qualname)
    if key not in known:
        block = import_function(find_source(function))
        module = ModuleOp([block.detach_op(op) for op in list(block.ops)])
        for simplification in simplifying_passes(is_strict):
            simplification.apply(Context(), module)
        assert isinstance(module.body.block.last_op, py.Function)
        known[key] = module.body.block.last_op
    return known[key]


def bind(closure: Closure, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each parameter, in their order."""
    names = closure.op.option("parameters")
    if len(names) == len(args) and not kwargs and not any(name[0] in "*/" for name in names):
        return {name.rstrip("="): value for name, value in zip(names, args)}
    parameter = inspect.Parameter
    kind: Any = parameter.POSITIONAL_ONLY if "/" in names else parameter.POSITIONAL_OR_KEYWORD
    parameters, defaults = [], iter(closure.defaults)
    for name in names:
        stars = name.count("*")
        if name not in ("/", "*"):
            own = (kind, parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)[stars]
            parameters.append(
                parameter(
                    name.strip("*="),
                    own,
                    default=next(defaults) if name.endswith("=") else parameter.empty,
                )
            )
        kind = (
            parameter.KEYWORD_ONLY
            if stars
            else parameter.POSITIONAL_OR_KEYWORD
            if name == "/"
            else kind
        )
    try:
        bound = inspect.Signature(parameters).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{closure.op.label}(): {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def _has_users_initialiser(kind: type) -> bool:
    initialisers = (class_attribute(kind, name) for name in ("__init__", "__post_init__"))
    return any(map(origins.is_users, initialisers)) and not issubclass(kind, BaseException)


class Evaluator(Machine):
    definitions: dict[CodeType, py.Function]
    """Functions that are in the module already, as the passes before have left them."""

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self.own(function, *args, *kwargs.values())
        match function:
            case Choice():
                return control.distribute(
                    self, function, lambda option: self.call(option, *args, **kwargs)
                )
            case MethodType():
                return self.call(function.__func__, function.__self__, *args, **kwargs)
            case partial():
                return self.call(function.func, *function.args, *args, **function.keywords | kwargs)
            case Closure():
                return self._inline(function, args, kwargs)
            case FunctionType() if self._is_evaluated(function, args, kwargs):
                return self._inline(self._closure(function), args, kwargs)
            case type() if _has_users_initialiser(function):
                return self._instantiate(function, args, kwargs)
        if method := origins.user_method(function, "__call__"):
            return self.call(method, function, *args, **kwargs)
        if isinstance(function, FunctionType) and origins.is_users(
            wrapped := getattr(function, "__wrapped__", None)
        ):
            # The wrappers of `singledispatch` and `contextmanager` would run it as plain Python.
            if (
                origins.module_of(function) == "functools"
                and hasattr(function, "dispatch")
                and args
            ):
                return self.call(function.dispatch(python_type(args[0])), *args, **kwargs)
            if origins.module_of(function) == "contextlib" and wrapped:
                return self.call(wrapped, *args, **kwargs)
        if function is print:
            return builtins.FUNCTIONS[print](self, *args, **kwargs)

        def resolved(*values: Any) -> Any:
            result = self._call_directly(
                function, values[: len(args)], dict(zip(kwargs, values[len(args) :]))
            )
            if (
                isinstance(result, Iterator)
                and not isinstance(result, Cursor)
                and result not in self.outside
            ):
                result = Cursor(result)
            self.own(result)
            return result

        return control.resolving(self, [*args, *kwargs.values()], resolved)

    def _is_evaluated(
        self, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> bool:
        """An installed package's function is folded, unless it has to do with Tensors."""
        if not origins.is_users(function):
            return False
        if not origins.is_installed(function):
            return True
        given = [*args, *kwargs.values(), *map(cell_value, function.__closure__ or ())]
        return any(
            isinstance(value, Tensor | Number | Versioned | Choice | Closure)
            for value in reachable(given)
        ) or any(
            getattr(value, "__name__", "").startswith("msir")
            for value in function.__globals__.values()
            if isinstance(value, ModuleType)
        )

    def _closure(self, function: FunctionType) -> Closure:
        code, name = function.__code__, function.__qualname__
        op = self.definitions.get(code) or _definition(function, self.mode.strict)
        guards, keywords = self.outside.guards, function.__kwdefaults__ or {}
        guards.require(f"the code of {name}", "{}.__code__ is {}", function, code)
        if op.operands:
            guards.expect(
                f"a default of {name}", function.__defaults__, "{}.__defaults__", function
            )
            guards.expect(
                f"a default of {name}", function.__kwdefaults__, "{}.__kwdefaults__", function
            )
            self.outside.adopt(
                (function.__defaults__, function.__kwdefaults__), f"a default of {name}"
            )
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1])) | keywords
        spelt = [parameter[:-1] for parameter in op.option("parameters") if parameter.endswith("=")]
        if set(spelt) != defaults.keys():
            raise refusal(
                TypeError(
                    f"cannot compile '{name}': it has other defaults than its source gives it"
                )
            )
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        return Closure(
            op, [defaults[parameter] for parameter in spelt], cells, function.__globals__
        )

    def _inline(self, closure: Closure, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if len(self.frames) >= DEEPEST_CALL:
            raise refusal(
                RecursionError(f"calls are nested more than {DEEPEST_CALL} deep at compile time")
            )
        self.check(strict.function_call, closure.op, closure.defaults)
        arguments = bind(closure, args, kwargs)
        self.own(*arguments.values())
        return recursion.call(self, closure, arguments)

    def _instantiate(self, kind: type, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        new: Any = kind.__new__
        instance = new(kind) if new is object.__new__ else self.call(new, kind, *args, **kwargs)
        self.own(instance)
        initialise, finish = (class_attribute(kind, name) for name in ("__init__", "__post_init__"))
        # The `__init__` that dataclass writes runs as plain Python, and finds this one first.
        state = getattr(instance, "__dict__", {})
        if origins.is_users(finish) and not origins.is_users(initialise):
            state["__post_init__"] = partial(self.call, finish, instance)
        self.call(initialise, instance, *args, **kwargs)
        state.pop("__post_init__", None)
        return instance

    def _call_directly(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        owner = function.__self__ if isinstance(function, BuiltinMethodType) else None
        if (
            isinstance(function, type | BuiltinMethodType | FunctionType)
            and function in builtins.FUNCTIONS
        ):
            return builtins.FUNCTIONS[function](self, *args, **kwargs)
        for kind in type(owner).__mro__:
            if rule := builtins.METHODS.get((kind, getattr(function, "__name__", ""))):
                return rule(self, owner, *args, **kwargs)
        if origins.is_impure(function):
            raise refusal(
                TypeError(
                    f"{getattr(function, '__qualname__', function)}() would run once, at compile time, instead of on every call"
                ),
                "call it outside the compiled function and pass the result in, or use an operator such as ops.rand",
            )
        is_ours = origins.module_of(function).startswith("msir")
        if isinstance(owner, PLACES):
            if function.__name__ in _CHANGING_METHODS or not isinstance(owner, list | dict | set):
                operators.mutate(self, self.usable(owner))
        else:
            self.expose([owner, *args, *kwargs.values()], is_ours)
        if getattr(function, "__name__", None) in _TAKING_CALLBACKS and not is_ours:
            args, kwargs = (
                list(map(self._compiled, args)),
                {name: self._compiled(value) for name, value in kwargs.items()},
            )
        try:
            return function(*args, **kwargs)
        except (TypeError, AttributeError, ValueError) as error:
            if not is_refusal(error) and any(
                isinstance(value, Number | Template | Choice | Span)
                for value in reachable([args, kwargs])
            ):
                refusal(
                    error, "an argument is only known at run time, where a constant may be needed"
                )
            raise

    def _compiled(self, value: Any) -> Any:
        """A callback for code that does not know how to call into a graph."""
        return (
            partial(self.call, value)
            if callable(value) and not isinstance(value, type | Iterable)
            else value
        )

    def varies(self, *values: Any) -> bool:
        return varies(*values)

    def differentiates(self, function: Any, kwargs: Mapping[str, Any]) -> None:
        self.check(strict.gradient_call, function, kwargs)

    def call_on_constants(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if varies(args, kwargs):
            raise not_constant(f"the constexpr function '{function.__name__}'")
        self.outside.guard_globals(function)
        self.expose([args, kwargs])
        with building(None):
            result = function(*args, **kwargs)
        self.own(result)
        return result
