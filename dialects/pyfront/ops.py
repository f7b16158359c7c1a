"""The ops of `pyfront`. Variables whose names begin with "$" are compiler-generated."""

import ast
import math
import re
from functools import cached_property
from typing import Any

from msir.dialects.pyfront.syntax import PyOp

__all__ = [
    "ARITHMETIC",
    "COMPARISONS",
    "Append",
    "Assert",
    "Binary",
    "Break",
    "Call",
    "Chain",
    "Choose",
    "Collect",
    "Comprehension",
    "Concat",
    "Constant",
    "Continue",
    "DelItem",
    "Delete",
    "Dict",
    "Element",
    "Entry",
    "For",
    "Forget",
    "Format",
    "Function",
    "Generator",
    "GetAttr",
    "GetItem",
    "If",
    "Import",
    "Iterator",
    "Load",
    "LocalScope",
    "Match",
    "Pattern",
    "Raise",
    "Return",
    "SetAttr",
    "SetItem",
    "ShortCircuit",
    "Slice",
    "Store",
    "Suspend",
    "Truth",
    "Try",
    "Unary",
    "Unless",
    "Unpack",
    "Unsupported",
    "While",
    "With",
    "Yield",
]

ARITHMETIC = ("+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "^", "<<", ">>")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "is", "is not", "in", "not in")


class Constant(PyOp):
    """A literal, spelt as in Python."""

    name = "pyfront.constant"
    labelled = True

    @cached_property
    def value(self) -> Any:
        special = {"inf": math.inf, "Ellipsis": ...}
        return special[self.label] if self.label in special else ast.literal_eval(self.label)

    def problem(self) -> str | None:
        try:
            return (
                "holds a container" if isinstance(self.value, list | dict | set | tuple) else None
            )
        except (SyntaxError, ValueError):
            return f"holds {self.label}, which is no literal"


class Load(PyOp):
    """Read a variable. With `fallback`, an unbound local reads the global of its name."""

    name = "pyfront.load"
    labelled = True


class Store(PyOp):
    """Bind a variable."""

    name = "pyfront.store"
    labelled = True
    arity = 1
    gives_value = False


class Delete(PyOp):
    """Unbind a variable."""

    name = "pyfront.delete"
    labelled = True
    gives_value = False


class Import(PyOp):
    """Import a module, or with `name` one of its members."""

    name = "pyfront.import"
    labelled = True


class GetAttr(PyOp):
    """`object.label`"""

    name = "pyfront.getattr"
    labelled = True
    arity = 1


class SetAttr(PyOp):
    """`object.label = value`"""

    name = "pyfront.setattr"
    labelled = True
    arity = 2
    gives_value = False


class GetItem(PyOp):
    """`object[key]`"""

    name = "pyfront.getitem"
    arity = 2


class SetItem(PyOp):
    """`object[key] = value`"""

    name = "pyfront.setitem"
    arity = 3
    gives_value = False


class DelItem(PyOp):
    """`del object[key]`"""

    name = "pyfront.delitem"
    arity = 2
    gives_value = False


class Slice(PyOp):
    """`start:stop:step`"""

    name = "pyfront.slice"
    arity = 3


class Unary(PyOp):
    """A prefix operator, `not` included."""

    name = "pyfront.unary"
    labelled = True
    arity = 1

    def problem(self) -> str | None:
        return None if self.label in ("+", "-", "~", "not") else f"has no operator {self.label}"


class Binary(PyOp):
    """An arithmetic operator, its in-place form such as `+=`, or one comparison."""

    name = "pyfront.binary"
    labelled = True
    arity = 2

    def problem(self) -> str | None:
        is_known = self.label in COMPARISONS or self.label.removesuffix("=") in ARITHMETIC
        return None if is_known else f"has no operator {self.label}"


class Truth(PyOp):
    """Whether a value counts as true in a condition."""

    name = "pyfront.truth"
    arity = 1


class Collect(PyOp):
    """A tuple, list or set of the operands. `marks` has "*" for each that is starred."""

    name = "pyfront.collect"
    labelled = True
    arity = None

    def problem(self) -> str | None:
        return None if self.label in ("tuple", "list", "set") else f"cannot build a {self.label}"


class Dict(PyOp):
    """A dict of (key, value) operands. `marks` has "**" for each that is a mapping instead."""

    name = "pyfront.dict"
    arity = None


class Append(PyOp):
    """Add an item to the list or set, or a pair to the dict, that a comprehension builds."""

    name = "pyfront.append"
    arity = 2
    gives_value = False


class Unpack(PyOp):
    """The items of an iterable as a tuple, with one for each of `marks`; a "*" takes a list."""

    name = "pyfront.unpack"
    arity = 1


class Format(PyOp):
    """A field of an f-string: a value and its format spec. The label is the conversion."""

    name = "pyfront.format"
    labelled = True
    arity = 2


class Concat(PyOp):
    """The parts of an f-string, joined."""

    name = "pyfront.concat"
    arity = None


class Call(PyOp):
    """Call the first operand. `marks` has "", "*", "**" or a keyword for each argument."""

    name = "pyfront.call"
    arity = None

    def problem(self) -> str | None:
        if self.operands and len(self.option("marks")) in (0, len(self.operands) - 1):
            return None
        return "needs a callee, and a mark for each argument or for none"


class Function(PyOp):
    """A `def` or a lambda. The operands are its default values.

    `parameters` reads like the signature: "x", "y=", "/", "*", "*args", "**kwargs". `locals` are
    the other names that it binds, `captured` those that inner functions use, and `globals` those
    that it declares global. A generator function has the `kind` "generator".
    """

    name = "pyfront.function"
    labelled = True
    arity = None
    region_names = ("body",)

    def problem(self) -> str | None:
        defaults = sum(name.endswith("=") for name in self.option("parameters"))
        return None if defaults == len(self.operands) else "needs an operand for each default"


class Entry(PyOp):
    """Names the function to compile and its `arguments`, which are tensor types or literals.

    `imports` binds the global names that stand for parts of msir, as in "ops=msir.ops".
    """

    name = "pyfront.entry"
    labelled = True
    gives_value = False


class Yield(PyOp):
    """End a region with a value."""

    name = "pyfront.yield"
    arity = 1
    gives_value = False

    def problem(self) -> str | None:
        return None if self.next_op is None else "must end its block"


class LocalScope(PyOp):
    """A region with fresh variables `locals`."""

    name = "pyfront.scope"
    region_names = ("body",)
    yielding = True


class Choose(PyOp):
    """`then if condition else otherwise`"""

    name = "pyfront.choose"
    arity = 1
    region_names = ("then", "else")
    yielding = True


class If(PyOp):
    """The `if` statement."""

    name = "pyfront.if"
    arity = 1
    gives_value = False
    region_names = ("then", "else")


class While(PyOp):
    """The `while` statement. It also stops once one of the flags `until` is set."""

    name = "pyfront.while"
    gives_value = False
    region_names = ("test", "body", "else")

    def problem(self) -> str | None:
        if isinstance(self.blocks[0].last_op, Yield):
            return None
        return "needs a test that ends in pyfront.yield"


class For(PyOp):
    """The `for` statement, which binds the label. It also stops as `While` does."""

    name = "pyfront.for"
    labelled = True
    arity = 1
    gives_value = False
    region_names = ("body", "else")


class With(PyOp):
    """The `with` statement, which binds the label to what `__enter__` gives."""

    name = "pyfront.with"
    labelled = True
    arity = 1
    gives_value = False
    region_names = ("body",)


class Try(PyOp):
    """The `try` statement. Handlers come in pairs: one yields the types, and the next runs with
    the exception bound to its entry of `names`.
    """

    name = "pyfront.try"
    gives_value = False
    region_names = ("body", "else", "finally", "except*")

    def problem(self) -> str | None:
        if len(self.regions) == 3 + 2 * len(self.option("names")):
            return None
        return "needs a name and two regions for each handler"


class Raise(PyOp):
    """Raise the first operand, with the second as its cause. With no operands, re-raise."""

    name = "pyfront.raise"
    arity = None
    gives_value = False


class Suspend(PyOp):
    """Python's `yield`, or with `from` its `yield from`."""

    name = "pyfront.suspend"
    arity = 1

    def problem(self) -> str | None:
        owner = self.parent_op()
        while owner is not None and not isinstance(owner, Function | Generator):
            owner = owner.parent_op()
        if isinstance(owner, Generator) or (owner and owner.option("kind") == ["generator"]):
            return None
        return "must be in a generator"


class Generator(PyOp):
    """A generator expression over the operand. Its body runs lazily, with fresh `locals`."""

    name = "pyfront.generator"
    arity = 1
    region_names = ("body",)


class Pattern(PyOp):
    """A pattern of a `match` statement. The label is its kind.

    | Kind | Operands | `names` |
    | "==", "is" | The value | |
    | "as" | A pattern, or none | The name that it binds, if any |
    | "star" | | The name that it binds, if any |
    | "or", "sequence" | Patterns | |
    | "mapping" | A key and a pattern for each entry | The name of the rest, if any |
    | "class" | The class, and patterns | The attributes of the last patterns |
    """

    name = "pyfront.pattern"
    labelled = True
    arity = None

    def problem(self) -> str | None:
        shape = "".join("p" if isinstance(part.owner, Pattern) else "v" for part in self.operands)
        shapes = {"==": "v", "is": "v", "as": "p?", "star": "", "or": "p+", "sequence": "p*"}
        shapes |= {"mapping": "(vp)*", "class": f"vp{{{len(self.option('names'))},}}"}
        if self.label not in shapes:
            return f"has no kind {self.label}"
        return None if re.fullmatch(shapes[self.label], shape) else "has the wrong operands"


class Match(PyOp):
    """Match a subject with a pattern. Gives whether it matches, and a value for each of `names`."""

    name = "pyfront.match"
    arity = 2

    def problem(self) -> str | None:
        return None if isinstance(self.operands[1].owner, Pattern) else "needs a pattern"


class Unsupported(PyOp):
    """Syntax that cannot be compiled, which is an error only if it is reached."""

    name = "pyfront.unsupported"
    labelled = True


class ShortCircuit(PyOp):
    """`and` or `or`. Removed by `pyfront-desugar`."""

    name = "pyfront.short_circuit"
    labelled = True
    arity = 1
    region_names = ("right",)
    yielding = True

    def problem(self) -> str | None:
        return None if self.label in ("and", "or") else f"has no operator {self.label}"


class Chain(PyOp):
    """`a < b <= c`, with a region for each operand after the first. Removed by `pyfront-desugar`."""

    name = "pyfront.chain"
    arity = 1
    region_names = ("operand*",)
    yielding = True

    def problem(self) -> str | None:
        if 0 < len(self.regions) == len(self.option("operators")):
            return None
        return "needs an operator for each region"


class Comprehension(PyOp):
    """A list, set, dict or generator comprehension. Removed by `pyfront-desugar`.

    The body holds a loop for each `for` clause, and an `Element` in the innermost.
    """

    name = "pyfront.comprehension"
    labelled = True
    region_names = ("body",)


class Element(PyOp):
    """An item of the enclosing comprehension. Removed by `pyfront-desugar`."""

    name = "pyfront.element"
    arity = 1
    gives_value = False


class Iterator(PyOp):
    """An iterator over items that are already computed."""

    name = "pyfront.iterator"
    arity = 1


class Assert(PyOp):
    """The `assert` statement. Removed by `pyfront-desugar`."""

    name = "pyfront.assert"
    arity = 1
    gives_value = False
    region_names = ("message",)


class Return(PyOp):
    """The `return` statement. Removed by `pyfront-lower-jumps`."""

    name = "pyfront.return"
    arity = 1
    gives_value = False


class Break(PyOp):
    """The `break` statement. Removed by `pyfront-lower-jumps`."""

    name = "pyfront.break"
    gives_value = False


class Continue(PyOp):
    """The `continue` statement. Removed by `pyfront-lower-jumps`."""

    name = "pyfront.continue"
    gives_value = False


class Unless(PyOp):
    """Run the body unless the flag that the label names is set."""

    name = "pyfront.unless"
    labelled = True
    gives_value = False
    region_names = ("body",)


class Forget(PyOp):
    """Mark the function's variables as dead, so that they need not be joined."""

    name = "pyfront.forget"
    gives_value = False
