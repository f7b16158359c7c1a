"""Strings that contain run-time values, which the host renders when the graph runs."""

import re
from collections.abc import Iterable
from string import Formatter
from typing import Any

from msir.lowering.python import control, derived
from msir.lowering.python.origins import user_method
from msir.lowering.python.state import EvaluatorState
from msir.lowering.python.values import (
    Choice,
    Field,
    Template,
    as_number,
    has_dims,
    is_run_time,
    joined,
    python_type,
    varies,
)
from msir.runtime import number, support
from msir.runtime.number import Number
from msir.runtime.tensor import Tensor
from msir.runtime.tensor.core import not_constant

Text = str | Template | Choice


def text_of(state: EvaluatorState, value: Any, conversion: str = "", spec: Any = "") -> Any:
    """Evaluate `f"{value!conversion:spec}"`. The extra conversion "p" formats as `print` does."""
    if isinstance(value, Choice) or isinstance(spec, Choice):
        return control.case_split(
            state, [value, spec], lambda item, form: text_of(state, item, conversion, form)
        )
    if not isinstance(spec, str):
        raise not_constant("a format spec")
    state.may_need_constants(value)
    if (
        isinstance(value, Number)
        and conversion in ("r", "a")
        and python_type(value) not in number.DTYPES
    ):
        value = derived.specialised(value)
    if isinstance(value := as_number(value), Number):
        example = number.kind_of(value)(1)
        format(str(example) if conversion else example, spec)
        if conversion and spec:
            raise not_constant("a conversion with a format spec")
        return Template([Field(value._tensor, "n", spec)])
    if isinstance(value, Tensor) and (is_run_time(value) or conversion == "p"):
        template = Template([Field(value.copy(), "r" if conversion == "a" else conversion, spec)])
        return template if is_run_time(value) else support.render(template.text, [value._array()])
    if isinstance(value, Template) and not spec and conversion in ("", "s", "p"):
        return value
    if (
        isinstance(value, tuple | list | dict)
        and type(value).__repr__ in (tuple.__repr__, list.__repr__, dict.__repr__)
        and (varies(value) or has_dims(value))
        and not spec
    ):
        return _container(state, value)
    names = {
        "": ("__format__", "__str__", "__repr__"),
        "s": ("__str__", "__repr__"),
        "p": ("__str__", "__repr__"),
    }.get(conversion, ("__repr__",))
    for name in names:
        method = user_method(value, name)
        if method and name == "__format__":
            return state.call(method, value, spec)
        if method:
            return text_of(state, state.call(method, value), "", spec)
        if getattr(type(value), name) is not getattr(object, name):
            break
    state.escape([value])
    return format(Formatter().convert_field(value, conversion.replace("p", "s") or None), spec)


def concatenate(state: EvaluatorState, texts: Iterable[Any]) -> Any:
    return control.case_split(state, list(texts), lambda *parts: joined(parts))


def separated(separator: Any, texts: Iterable[Any]) -> list[Any]:
    return [part for text in texts for part in (separator, text)][1:]


def _container(state: EvaluatorState, value: Any) -> Any:
    def shown(item: Any) -> Any:
        return text_of(state, item, "r")

    if isinstance(value, dict):
        entries = [concatenate(state, [shown(k), ": ", shown(item)]) for k, item in value.items()]
        opening, closing = "{", "}"
    elif isinstance(value, list):
        entries, opening, closing = list(map(shown, value)), "[", "]"
    else:
        entries, opening = list(map(shown, value)), "("
        closing = ",)" if len(value) == 1 else ")"
    return concatenate(state, [opening, *separated(", ", entries), closing])


def format_method(state: EvaluatorState, template: str, /, *args: Any, **kwargs: Any) -> Any:
    formatter, texts, automatic = Formatter(), [], 0
    for literal, name, spec, conversion in formatter.parse(template):
        texts.append(literal)
        if name is not None:
            if not re.match(r"\w", name):
                name, automatic = f"{automatic}{name}", automatic + 1
            value, _ = formatter.get_field(name, args, kwargs)
            if "{" in (spec or ""):
                return template.format(*args, **kwargs)
            texts.append(text_of(state, value, conversion or "", spec))
    return concatenate(state, texts)


def percent(state: EvaluatorState, template: str, values: Any) -> Any:
    """Evaluate `template % values`, for the common conversions."""
    if "%(" in template:
        raise not_constant("a conversion by name")
    pending = list(values) if isinstance(values, tuple) else [values]
    state.may_need_constants(*pending)
    _ = template % tuple(0 if varies(value) or has_dims(value) else value for value in pending)
    texts = []
    for at, piece in enumerate(re.split(r"(%[^a-zA-Z%]*[a-zA-Z%])", template)):
        if at % 2 == 0 or piece == "%%":
            texts.append("%" if at % 2 else piece)
        elif not (varies(value := pending.pop(0)) or has_dims(value)):
            texts.append(piece % (value,))
        elif piece in ("%s", "%r"):
            texts.append(text_of(state, value, piece[1]))
        elif re.fullmatch(r"%\+?\d*(d|(\.\d+)?[efg])", piece):
            converted = number.convert(value, int if piece[-1] == "d" else float)
            texts.append(text_of(state, converted, "", piece[1:]))
        else:
            raise not_constant(f"the conversion {piece}")
    return concatenate(state, texts)
