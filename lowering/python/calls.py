"""Evaluation of calls. The user's functions are inlined, and libraries are called directly."""

import weakref
from collections.abc import Callable, Iterator, Mapping, MutableSequence, Sequence
from enum import Enum
from functools import partial
from inspect import Parameter, Signature
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    WrapperDescriptorType,
)
from typing import Any, cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import pyfront as py
from msir.dialects.diagnostics import is_refusal, refusal
from msir.dialects.symbolic import Dim
from msir.lowering.python import (
    attributes,
    builtins,
    callbacks,
    control,
    derived,
    direct_calls,
    exposure,
    generators,
    lengths,
    mixed,
    operators,
    origins,
    purity,
    recursion,
    strict,
)
from msir.lowering.python.dependencies import STRUCTURAL, inspected_by
from msir.lowering.python.desugar import Desugar
from msir.lowering.python.environment import BUFFERS
from msir.lowering.python.guards import Guards
from msir.lowering.python.journal import PLACES
from msir.lowering.python.jumps import LowerJumps
from msir.lowering.python.monitor import CallMonitor, lacks_user_methods
from msir.lowering.python.objects import (
    CONTAINERS,
    VIEWS,
    class_attribute,
    fields_of,
    has_instance_state,
    receiver_of,
    state_of,
)
from msir.lowering.python.replay import Replays
from msir.lowering.python.source import find_source
from msir.lowering.python.state import MAX_CALL_DEPTH, EvaluatorState, Mode
from msir.lowering.python.translator import translate_function
from msir.lowering.python.values import (
    Choice,
    Closure,
    ReplayableIterator,
    has_dims,
    has_proxies,
    is_run_time,
    python_type,
    reachable,
    varies,
)
from msir.runtime.cell import CellBase
from msir.runtime.state import Versioned
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.core import not_constant
from msir.runtime.tensor.graph import building

_READING_METHODS = frozenset({
    "copy", "union", "intersection", "difference", "symmetric_difference", "issubset", "issuperset", "isdisjoint",
    "__contains__", "__getitem__", "__len__",
})  # fmt: skip
"""The read-only methods of list, dict and set. Any other without a rule counts as a mutation."""

_GENERIC_MODULES = frozenset({
    "builtins", "collections", "copy", "dataclasses", "functools", "itertools", "math", "operator", "types",
})  # fmt: skip

_BUFFER_MUTATORS = frozenset(dir(MutableSequence)) - frozenset(dir(Sequence))

_PLAIN_ACCESS: dict[str | None, Callable[..., Any]] = {
    "__getattribute__": attributes.read_plainly,
    "__setattr__": attributes.write_plainly,
}

_CAN_HAVE_RULE = (type, BuiltinMethodType, FunctionType)
"""The kinds of callable that can have a rule. Others need not be hashable."""

_translated: weakref.WeakKeyDictionary[CodeType, dict[tuple[str, bool, Any], py.Function]] = (
    weakref.WeakKeyDictionary()
)


def simplifying_passes(is_strict: bool) -> list[Any]:
    return [*[strict.CheckStrict()] * is_strict, Desugar(), LowerJumps()]


def _definition(function: FunctionType, is_strict: bool) -> py.Function:
    code = function.__code__
    # Code objects from different files can compare equal, so the key includes the file.
    known, key = _translated.setdefault(code, {}), (code.co_filename, is_strict, code.co_qualname)
    if key not in known:
        block = translate_function(find_source(function))
        module = ModuleOp([block.detach_op(op) for op in list(block.ops)])
        for simplification in simplifying_passes(is_strict):
            simplification.apply(Context(), module)
        assert isinstance(module.body.block.last_op, py.Function)
        known[key] = module.body.block.last_op
    return known[key]


def _signature(closure: Closure) -> Signature:
    names = closure.op.option("parameters")
    kind: Any = Parameter.POSITIONAL_ONLY if "/" in names else Parameter.POSITIONAL_OR_KEYWORD
    parameters, defaults = [], iter(closure.defaults)
    for name in names:
        if name == "/":
            kind = Parameter.POSITIONAL_OR_KEYWORD
        elif name.startswith("**"):
            parameters.append(Parameter(name[2:], Parameter.VAR_KEYWORD))
        elif name.startswith("*"):
            kind = Parameter.KEYWORD_ONLY
            if name != "*":
                parameters.append(Parameter(name[1:], Parameter.VAR_POSITIONAL))
        elif name.endswith("="):
            parameters.append(Parameter(name[:-1], kind, default=next(defaults)))
        else:
            parameters.append(Parameter(name, kind))
    return Signature(parameters)


def bind(closure: Closure, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Bind the arguments of a call, and return each parameter's value in declaration order."""
    names = closure.op.option("parameters")
    if len(names) == len(args) and not kwargs and not any(name[0] in "*/" for name in names):
        return {name.rstrip("="): value for name, value in zip(names, args)}
    try:
        bound = _signature(closure).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{closure.op.label}(): {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def _has_user_initialiser(guards: Guards, kind: type) -> bool:
    steps = [guards.look_up(kind, name) for name in ("__new__", "__init__", "__post_init__")]
    has_custom_construction = issubclass(kind, Enum) or origins.user_method(kind, "__call__")
    return any(map(origins.is_user_function, steps)) and not has_custom_construction


def _package(namespace: Mapping[str, Any]) -> str:
    return str(namespace.get("__name__")).partition(".")[0]


def _is_single_dispatch(function: Any) -> bool:
    return origins.module_of(function) == "functools" and hasattr(function, "dispatch")


def _is_memoised(function: Any) -> bool:
    return type(function).__module__ == "functools" and hasattr(function, "cache_info")


def _is_operator(function: Any, args: Sequence[Any]) -> bool:
    """Whether the call is one of msir's that computes on Tensors, or a method of a Cell's."""
    if purity.is_operator(function):
        return True
    if isinstance(function, type):
        return issubclass(function, Tensor | Versioned)
    if not origins.module_of(function).startswith("msir"):
        return isinstance(function, Versioned)
    is_method = "." in getattr(function, "__qualname__", "")
    return isinstance(function, Versioned) or (
        is_method and any(isinstance(first, Versioned) for first in args[:1])
    )


def _is_symbolic_shape(*args: Any) -> bool:
    extents = args[0] if len(args) == 1 and type(args[0]) in (tuple, list) else ()
    return {*map(type, extents)} <= {int, Dim} and any(map(derived.is_symbolic, extents))


def _takes_extents(function: Any, args: Sequence[Any]) -> bool:
    """Whether a library function only passes numbers on or computes with their operators."""
    if _is_memoised(function):
        return False
    if _is_operator(function, args):
        return True
    module = origins.module_of(function)
    is_generic = module.lstrip("_") in _GENERIC_MODULES or not origins.is_library(module)
    return is_generic and purity.is_pure(function)


def _accessor(function: Any) -> str | None:
    """Return the name of `function`, if it is a method of `object` or `type`, or a Cell's own."""
    if isinstance(function, WrapperDescriptorType | MethodWrapperType):
        return function.__name__ if function.__objclass__ in (object, type) else None
    is_setter = function is CellBase.__setattr__ or function is Versioned.__setattr__
    return "__setattr__" if is_setter else None


class Evaluator(EvaluatorState):
    def __init__(self, mode: Mode, definitions: Mapping[CodeType, py.Function]) -> None:
        """`definitions` are the module's own functions, as the earlier passes left them."""
        super().__init__(mode)
        self.definitions = definitions
        self.monitor = CallMonitor(partial(callbacks.dry_run, self))
        self._replays = Replays(self)

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        cell = function.__self__ if type(function) is MethodType else function
        if issubclass(type(cell), CellBase) and not self.cells.is_innermost(cast(CellBase, cell)):
            with self.calling(cast(CellBase, cell)) as path:
                result = self._call_cell(cast(CellBase, cell), path, function, args, kwargs)
            # Like those of weights, this name leaves out the root.
            self.name(result, path.partition(".")[2])
            return result
        self.register(function, *args, *kwargs.values())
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
            case FunctionType() if origins.is_user_function(function):
                return self._call_function(function, args, kwargs)
            case FunctionType() if args and _is_single_dispatch(function):
                dispatch, kind = vars(function)["dispatch"], python_type(args[0])
                chosen = dispatch(kind)
                self.captured.guards.expect(
                    f"the overloads of {function.__name__}", chosen, "{}({})", dispatch, kind
                )
                return self.call(chosen, *args, **kwargs)
            case FunctionType() if generators.is_manager_factory(function):
                return generators.Manager(self.call(vars(function)["__wrapped__"], *args, **kwargs))
            case type() if _has_user_initialiser(self.captured.guards, function):
                return self._instantiate(function, args, kwargs)
        if method := origins.user_method(function, "__call__"):
            return self.call(method, function, *args, **kwargs)
        if function is print:
            # The rule for `print` concatenates first, which avoids a branch for each combination.
            return builtins.FUNCTIONS[print](self, *args, **kwargs)

        def resolved(*values: Any) -> Any:
            given = [self.captured.private(value) for value in values]
            keywords = dict(zip(kwargs, given[len(args) :]))
            result = self._call_directly(function, given[: len(args)], keywords)
            return self._returned(result, function, args, kwargs)

        # msir's own functions search containers for Tensors, and would pass over a Choice.
        is_msir = origins.module_of(function).startswith("msir")
        split = mixed.split_nested if is_msir else control.case_split
        return split(self, [*args, *kwargs.values()], resolved)

    def _call_cell(
        self, cell: CellBase, path: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        self.register(cell, *args, *kwargs.values())
        method = None if function is cell else function.__func__
        run = partial(self.call, function, *args, **kwargs)
        return self._replays.call(cell, (method, args, *kwargs.items()), path, run)

    def _call_function(
        self, function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Inline a call. If another package's function is refused, fold it on its constants."""

        def inline() -> Any:
            return self._inline(self._closure(function), args, kwargs)

        caller = self.frames[-1].closure.globals if self.frames else function.__globals__
        if _package(caller) == _package(function.__globals__) or any(
            isinstance(value, Tensor | Versioned | Closure) or is_run_time(value)
            for value in reachable([args, kwargs])
        ):
            return inline()
        last = self.block.last_op
        try:
            with self.journal.undone_by(is_refusal):
                return inline()
        except Exception as error:
            if not is_refusal(error) or self.block.last_op is not last:
                raise
            try:
                result = direct_calls.call_unknown(
                    self, function, *derived.specialised((args, kwargs))
                )
            except Exception as second:
                # The first refusal names the line that is at fault.
                raise (error if is_refusal(second) else second) from None
        return self._returned(result, function, args, kwargs)

    def _returned(
        self, result: Any, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        if (
            isinstance(result, Iterator)
            and not isinstance(result, ReplayableIterator)
            and result not in self.captured
        ):
            result = ReplayableIterator(result, lengths.of_result(function, args, kwargs))
        self.register(result)
        if has_instance_state(result) and fields_of(result) and not self.is_captured(result):
            # The containers that a library has put into a new object are new too.
            self.register(
                *(part for part in state_of([result], {}) if isinstance(part, CONTAINERS))
            )
        return self.captured.private(result)

    def _closure(self, function: FunctionType) -> Closure:
        code, name = function.__code__, function.__qualname__
        op = self.definitions.get(code) or _definition(function, self.mode.strict)
        guards, keywords = self.captured.guards, function.__kwdefaults__ or {}
        guards.require(f"the code of {name}", "{}.__code__ is {}", function, code)
        if op.operands:
            guards.expect(
                f"a default of {name}", function.__defaults__, "{}.__defaults__", function
            )
            guards.expect(
                f"a default of {name}", function.__kwdefaults__, "{}.__kwdefaults__", function
            )
            self.captured.capture(
                (function.__defaults__, function.__kwdefaults__), f"a default of {name}"
            )
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1])) | keywords
        defaulted = [
            parameter[:-1] for parameter in op.option("parameters") if parameter.endswith("=")
        ]
        if set(defaulted) != defaults.keys():
            raise refusal(
                TypeError(
                    f"cannot compile '{name}': it has other defaults than its source gives it"
                )
            )
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        return Closure(
            op, [defaults[parameter] for parameter in defaulted], cells, function.__globals__
        )

    def _inline(self, closure: Closure, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if len(self.frames) >= MAX_CALL_DEPTH:
            raise refusal(
                RecursionError(f"calls are nested more than {MAX_CALL_DEPTH} deep at compile time")
            )
        self.check(strict.function_call, closure.op, closure.defaults)
        arguments = bind(closure, args, kwargs)
        self.register(*arguments.values())
        with self.monitor.off():
            return recursion.call(self, closure, arguments)

    def _instantiate(self, kind: type, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        new: Any = kind.__new__
        instance = new(kind) if new is object.__new__ else self.call(new, kind, *args, **kwargs)
        self.register(instance)
        if not isinstance(instance, kind):
            return instance
        initialise, finish = (class_attribute(kind, name) for name in ("__init__", "__post_init__"))
        # A generated `__init__` runs as plain Python, so shadow `__post_init__` with a wrapper.
        fields = getattr(instance, "__dict__", {})
        if origins.is_user_function(finish) and not origins.is_user_function(initialise):
            fields["__post_init__"] = partial(self.call, finish, instance)
        self.call(initialise, instance, *args, **kwargs)
        fields.pop("__post_init__", None)
        return instance

    def _call_directly(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        rule = builtins.FUNCTIONS.get(function) if isinstance(function, _CAN_HAVE_RULE) else None
        if self.captured.dependencies is not None and not (rule and function in STRUCTURAL):
            seen = inspected_by(function, _is_operator(function, args), [args, kwargs])
            self.captured.fix(*filter(self.is_outside, seen))
        if (
            rule
            and not kwargs
            and all(lacks_user_methods(value) or type(value) is type for value in args)
        ):
            return rule(self, *args)
        if rule:
            with self.monitor.on():
                return rule(self, *args, **kwargs)
        if plain := _PLAIN_ACCESS.get(_accessor(function)):
            receiver = receiver_of(function)
            return plain(self, *([] if receiver is None else [receiver]), *args, **kwargs)
        if function is np.prod and not kwargs and _is_symbolic_shape(*args):
            self.may_need_constants(*args[0])
            return derived.numpy_product(args[0])
        if not _takes_extents(function, args):
            args, kwargs = derived.specialised((args, kwargs))
        if _is_memoised(function) and not varies(args, kwargs):
            return direct_calls.call_memoised(self, function, args, kwargs)
        # msir calls the user's code through the evaluator.
        is_msir = _is_operator(function, args)
        with self.monitor.off() if is_msir else self.monitor.on():
            return self._call_library(function, args, kwargs, is_msir)

    def _is_pure(self, function: Any, args: Sequence[Any]) -> bool:
        """Whether the function is pure, and guards can cover the object whose method it is."""
        if purity.sets_context(function):
            return not self.conditions
        if not purity.is_pure(function):
            return False
        owner = receiver_of(function)
        if owner is None and "." in getattr(function, "__qualname__", "") and args:
            # A mixin, such as `Mapping.get`, is as pure as the class that inherits it.
            module = type(args[0]).__module__
            return (
                args[0] not in self.captured
                or purity.is_pure_module(module)
                or not origins.is_library(module)
            )
        is_value = (
            class_attribute(type(owner), "__hash__") is not vars(object)["__hash__"]
            or callable(owner)
            or isinstance(owner, VIEWS)
        )
        return is_value or owner not in self.captured or fields_of(owner) is not None

    def _call_library(
        self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], is_msir: bool
    ) -> Any:
        owner = receiver_of(function)
        for kind in type(owner).__mro__:
            if rule := builtins.METHODS.get((kind, getattr(function, "__name__", ""))):
                return rule(self, owner, *args, **kwargs)
        lengths.check_arguments(function, args)
        if origins.module_of(function).startswith("numpy") and has_proxies(args, kwargs):
            raise not_constant("NumPy")
        is_pure = is_msir or _is_memoised(function) or self._is_pure(function, args)
        if isinstance(owner, PLACES) and not (
            isinstance(owner, np.ndarray) and self.is_shared(owner)
        ):
            if function.__name__ not in _READING_METHODS or not isinstance(
                owner, list | dict | set
            ):
                operators.mutate(self, self.require_valid(owner))
        elif isinstance(owner, BUFFERS) and function.__name__ in _BUFFER_MUTATORS:
            operators.mutate(self, owner)
        elif is_pure:
            with self.monitor.off():
                self.escape([owner, *args, *kwargs.values()], is_msir, is_observed=True)
        if not is_msir:
            args, kwargs = callbacks.wrap_callables(self, function, args, kwargs)
        try:
            if is_msir:
                return function(*args, **kwargs)
            call = direct_calls.call_pure if is_pure else direct_calls.call_unknown
            return call(self, function, args, kwargs)
        except (TypeError, AttributeError, ValueError) as error:
            if not is_refusal(error) and (
                has_proxies(args, kwargs) or (not is_msir and has_dims(args, kwargs))
            ):
                self.may_need_constants(*derived.held_by(args, kwargs))
                refusal(
                    error, "an argument is only known at run time, where a constant may be needed"
                )
            raise

    def varies(self, *values: Any) -> bool:
        return varies(*values)

    def as_tensors(self, tree: Any) -> Any:
        return mixed.as_tensors(self, tree)

    def differentiates(self, function: Any, kwargs: Mapping[str, Any]) -> None:
        self.check(strict.gradient_call, function, kwargs)

    def call_on_constants(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        numbers = [*derived.held_by(args, kwargs)]
        if any(isinstance(n, derived.Derived) for n in numbers):
            args, kwargs = derived.specialised((args, kwargs))
        elif numbers and origins.is_user_function(function) and not varies(args, kwargs):
            # Plain Python could keep an extent or test its type, so the evaluator runs this.
            self.may_need_constants(*numbers)
            return self.call(function, *args, **kwargs)
        if varies(args, kwargs):
            raise not_constant(f"the constexpr function '{function.__name__}'")
        exposure.guard_globals(self.captured, function)
        self.escape([args, kwargs])
        with building(None), self.monitor.off():
            result = function(*args, **kwargs)
        self.register(result)
        return result
