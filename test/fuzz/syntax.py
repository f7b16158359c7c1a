"""Damaged IR text is refused at a line, or else prints, reads back and compiles or is refused."""

import random
import re
import traceback
from functools import cache
from pathlib import Path

from fuzz import Fault, origin
from fuzz.recipes import Recipe, stage
from fuzz.shapes import SymbolicRecipe, staged
from msir.dialects.diagnostics import where_raised
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import InvalidIR, verify
from msir.lowering.driver import backends, passes
from msir.lowering.python.conversion import Program
from msir.runtime.tensor import Tensor

TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|[%@^#!]?[A-Za-z_][\w.]*|%?-?\d+(?:\.\d+)?|\s+|.')
STRANGE = (
    "0", "1", "-1", "2", "64", "65", "4294967296", "9223372036854775808", "1e999", "0.5",
    "0x7FC00000", "?", "*", "[]", "{}", "()", "true", "unit", '""', '"{"', '"{0.x}"', '"\\00"',
    '"\\FF"', '"é"', "f16", "i1", "i7", "ui64", "index", "f80", "complex<f32>", "tensor<*xf32>",
    "tensor<0xf32>", "tensor<?xf32>", "memref<f32>", "dense<>", "dense<1>", "loc(unknown)", "[[1]]",
    "@main", "^bb1",
)  # fmt: skip
CRASHES = (
    AssertionError,
    AttributeError,
    KeyError,
    StopIteration,
    RecursionError,
    UnboundLocalError,
)


def program(x, n=2, *rest, flag=None):
    def inner(y):
        return y * n

    total, parts = 0, {"a": [x[1:], -x]}
    for i, part in enumerate(parts["a"]):
        if i > 5 and not flag or 0 < i < 0:
            continue
        total += part.sum()
    while total > 1:
        total = total / 2
        if total < 0:
            break
    assert n, f"{n!r:>3} is zero"
    return [inner(v) for v in (x, total) if n], (lambda: x if flag is None else -x)()


@cache
def corpus():
    modules = [Program(program, (Tensor([1.0, 2.0]),)).to_pyfront(spell_imports=True)]
    modules.append(
        passes.run(
            [passes.PASSES["pyfront-desugar"](), passes.PASSES["pyfront-lower-jumps"]()],
            modules[0].clone(),
        )
    )
    modules.append(
        passes.run([passes.ToGe()], Program(program, (Tensor([1.0, 2.0]),)).to_pyfront())
    )
    for seed in range(12):
        modules.append(stage(Recipe(random.Random(seed)).outputs[:2])[0])
        modules.append(passes.run([passes.ToNative()], modules[-1].clone()))
    for seed in range(3):
        draw = random.Random(seed)
        modules.append(staged(SymbolicRecipe(draw).outputs[:1], draw))
        modules.append(passes.run([passes.ToNative()], modules[-1].clone()))
    texts = [
        to_text(module, generic=generic) for module in modules for generic in (False, False, True)
    ]
    for path in sorted((Path(__file__).parent.parent / "lit").rglob("*.mlir")):
        texts += [re.sub(r"//.*\n", "", part) for part in path.read_text().split("// -----")[:3]]
    return [text for text in texts if len(text) < 12_000 and text.strip()]


def sort_of(token):
    if re.match(r"-?\d", token):
        return "number"
    if "." in token:
        return token.partition(".")[0]
    return token[0] if token[0] in '%@"' else token.isidentifier()


def damaged(draw):
    tokens = TOKEN.findall(draw.choice(corpus()))
    for _ in range(draw.choice((1, 1, 1, 2, 3))):
        words = [at for at, token in enumerate(tokens) if token.strip(" \n(){}[]<>,:=")] or [0]
        at = draw.choice(words)
        match draw.randrange(10):
            case 0:
                tokens[draw.randrange(len(tokens))] = " "
            case 1 | 2:
                tokens[at] = draw.choice(STRANGE)
            case 3:
                tokens[at : at + draw.randint(2, 7)] = [" "]
            case 4:
                lines = "".join(tokens).splitlines(keepends=True)
                line = draw.randrange(len(lines))
                lines.insert(
                    draw.randrange(len(lines)),
                    draw.choice((lines[line], " ", lines.pop(line) if lines[1:] else " ")),
                )
                tokens = TOKEN.findall("".join(lines))
            case 5:
                tokens[at] = draw.choice(TOKEN.findall(draw.choice(corpus())))
            case _:
                # A token of the same sort usually parses, and so reaches the verifier.
                tokens[at] = draw.choice(
                    [tokens[n] for n in words if sort_of(tokens[n]) == sort_of(tokens[at])]
                )
    return "".join(tokens)


def check(seed):
    text = damaged(random.Random(seed))

    def fault(step, error):
        return Fault(f"{step}: {origin(error)}", f"{text}\n{traceback.format_exc(-3)}")

    try:
        module = parse(text)
    except InvalidIR as error:
        if not str(error) or not where_raised(error):
            raise fault("no message or no line", error) from None
        return
    except Exception as error:
        raise fault("reading", error) from None
    try:
        for generic in (False, True):
            if to_text(
                parse(to_text(module, generic=generic, locations=True)), locations=True
            ) != to_text(module, locations=True):
                raise Fault("the text changes on a round trip", text)
    except Fault:
        raise
    except Exception as error:
        raise fault("round trip", error) from None
    is_python = "pyfront.entry" in text
    try:
        if is_python:
            # Evaluation runs the damaged program, which may raise anything or never end.
            passes.run(
                [passes.PASSES["pyfront-desugar"](), passes.PASSES["pyfront-lower-jumps"]()], module
            )
            return verify(module)
        passes.run([passes.ToNative()], module, after=lambda _, changed: verify(changed))
        for backend in ("numpy", "native"):
            backends.load(module, backend)
    except Exception as error:
        if isinstance(error, (*CRASHES, InvalidIR)) or not where_raised(error):
            raise fault("compiling", error) from None
