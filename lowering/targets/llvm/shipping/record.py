"""`NAME_model`, and the printing of functions that work on one."""

from collections.abc import Callable, Sequence
from enum import IntEnum

from msir.dialects.symbolic import Origin
from msir.lowering.targets.llvm.builder import Builder, Value, constant, i64
from msir.lowering.targets.llvm.shipping.interface import Interface, Variant
from msir.lowering.targets.target import Target
from msir.runtime.execution.shipped import MOST_AXES

MODEL, NULL = Value("%model", "ptr"), Value("null", "ptr")
_MESSAGE_BYTES = 1024


class Field(IntEnum):
    """The fields of `NAME_model`. It starts as `msir_host` does, so a callback can find it."""

    THREADS = 0
    PARALLEL_FOR = 1
    ALLOCATE = 2
    MESSAGE = 3
    POLL = 4
    POOL = 5
    RUN = 6
    """The function that runs the chosen variant."""
    FILE = 7
    BLOCKS = 8
    """All that the model allocates."""
    PACKS = 9
    BUFFERS = 10
    DIMS = 11
    CAPACITIES = 12
    """The values of `DIMS` in the last run that succeeded."""
    STATE = 13
    ERROR = 14


class Block(IntEnum):
    """After these, each result has two blocks: its latest value, and the place of the next."""

    POOL = 0
    PACKS = 1
    WORKSPACE = 2


class Member(IntEnum):
    """The fields of `msir_tensor`."""

    DATA = 0
    DTYPE = 1
    RANK = 2
    SHAPE = 3


def i32(number: int) -> Value:
    return constant(number, "i32")


def symbol_names(variant: Variant, *origins: Origin) -> list[str]:
    env = variant.program.manifest.symbols
    return env.named(*origins or Origin) if env else []


class Glue:
    """The LLVM module that has the face."""

    def __init__(self, interface: Interface, variants: Sequence[Variant]) -> None:
        self.interface, self.variants = interface, variants
        self.declarations = {"snprintf": "declare i32 @snprintf(ptr, i64, ptr, ...)"}
        self.definitions: list[str] = []
        self.block_count = len(Block) + 2 * interface.result_count
        self._strings: dict[bytes, Value] = {}

    def string(self, text: bytes) -> Value:
        return self._strings.setdefault(text, Value(f"@text{len(self._strings)}", "ptr"))

    def text(self) -> str:
        manifests = [variant.program.manifest for variant in self.variants]
        packs = max(len(manifest.packs) for manifest in manifests)
        dims = max(len(symbol_names(variant)) for variant in self.variants) + 1
        buffers = len(manifests[0].arguments) + len(manifests[0].results)
        fields = [
            "i64, ptr, ptr, ptr, ptr, ptr, ptr, %Block",
            f"[{self.block_count} x %Block], [{packs} x ptr], [{buffers} x ptr]",
            f"[{dims} x i64], [{dims} x i64], [{len(self.interface.state)} x %Tensor]",
            f"[{_MESSAGE_BYTES} x i8]",
        ]
        types = [
            "%Block = type { ptr, i64 }",
            f"%Tensor = type {{ ptr, i32, i32, [{MOST_AXES} x i64] }}",
            f"%Model = type {{ {', '.join(fields)} }}",
        ]
        strings = [
            f'{name.text} = private constant [{len(text) + 1} x i8] c"{_escaped(text)}\\00"'
            for text, name in self._strings.items()
        ]
        return "\n".join([*types, *strings, *self.declarations.values(), *self.definitions])


def _escaped(text: bytes) -> str:
    return "".join(f"\\{byte:02X}" for byte in text)


def literal(text: str) -> str:
    """`text` as a part of a format of `printf`."""
    return text.replace("%", "%%").replace("\0", "")


class Function(Builder):
    """A function of the face. It is a context manager, which adds its definition on leaving."""

    def __init__(self, glue: Glue, head: str) -> None:
        super().__init__(glue.declarations, Target())
        self.glue, self.interface, self._head = glue, glue.interface, head

    def __enter__(self) -> "Function":
        return self

    def __exit__(self, *error: object) -> None:
        lines = [f"define {self._head} nounwind {{", self.lines[0], *self.slots, *self.lines[1:]]
        self.glue.definitions.append("\n".join([*lines, "}"]))

    def _element(self, type: str, base: Value, *path: int) -> Value:
        steps = ", ".join(f"i32 {int(step)}" for step in path)
        return self.let(f"getelementptr {type}, {base}, {steps}", "ptr")

    def field(self, *path: int) -> Value:
        return self._element("%Model", MODEL, 0, *path)

    def member(self, tensors: Value, number: int, *path: int) -> Value:
        return self._element("%Tensor", tensors, number, *path)

    def result_block(self, position: int, is_next: bool = False) -> Value:
        return self.field(Field.BLOCKS, len(Block) + 2 * position + is_next)

    def own(self, name: str, element: str, *arguments: Value) -> Value:
        """Call a function of this module, or one at an address."""
        return self.let(f"call {element} {name}({', '.join(map(str, arguments))})", element)

    def describe(
        self, tensors: Value, number: int, data: Value, code: int, shape: Sequence[Value]
    ) -> None:
        """Fill an `msir_tensor`."""
        for member, value in zip(Member, (data, i32(code), i32(len(shape)))):
            self.store(value, self.member(tensors, number, member))
        for axis, extent in enumerate([*shape, *[i64(0)] * (MOST_AXES - len(shape))]):
            self.store(extent, self.member(tensors, number, Member.SHAPE, axis))

    def say(self, form: str, *values: Value) -> None:
        """Set the model's message, as `printf` formats it."""
        text = self.glue.string(form.encode(errors="replace"))
        arguments = ", ".join(
            map(str, [self.field(Field.ERROR), i64(_MESSAGE_BYTES), text, *values])
        )
        self.do(f"call i32 (ptr, i64, ptr, ...) @snprintf({arguments})")

    def unless(self, holds: Value, leave: Callable[[], object]) -> None:
        """Go on where `holds`. `leave` prints the other way, and must end with a jump."""
        kept, left = self.name("ok"), self.name("leave")
        self.do(f"br {holds}, label %{kept}, label %{left}")
        self.start(left)
        leave()
        self.start(kept)

    def require(self, holds: Value, status: int, form: str, *values: Value) -> None:
        """Return `status` with a message, unless `holds`."""

        def fail() -> None:
            self.say(form, *values)
            self.do(f"ret {i32(status)}")

        self.unless(holds, fail)

    def is_set(self, pointer: Value) -> Value:
        return self.op("icmp ne", pointer, NULL)

    def all(self, flags: Sequence[Value]) -> Value:
        total = constant(1, "i1")
        for flag in flags:
            total = self.op("and", total, flag)
        return total

    def reserved(self, block: Value, size: Value, status: int) -> Value:
        """The memory of a block, which has grown to `size` bytes."""
        fits = self.call("msir_reserve", [block, size], "i1")
        self.require(fits, status, "there is not enough memory for %lld bytes", size)
        return self.load(block, "ptr")
