"""The stages of the pipeline at which a user's passes run."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from msir.dialects import plugins, pyfront
from msir.dialects.diagnostics import closest, hint, refusal
from msir.dialects.signature import functions
from msir.dialects.text import new_context
from msir.dialects.verifier import InvalidIR, verify
from msir.lowering.driver import passes
from msir.lowering.ge_passes.differentiate import Differentiate
from msir.lowering.loop_passes.donate import Donate
from msir.lowering.to_loop.conversion import ConvertGeToLoop, is_on_tensors
from msir.runtime.settings import settings

ON_GE = ("forward", "ge")
ON_LOOP = ("loop", "scheduled")
STAGES = (*ON_GE, *ON_LOOP)

_LOWERINGS = (passes.ToLoop, passes.ToNative, ConvertGeToLoop)
_BEFORE: dict[type, str] = {Differentiate: "forward", Donate: "scheduled"}
_AFTER: dict[type, str] = {passes.ToGe: "ge", passes.ToLoop: "loop"}

PassLike = ModulePass | type[ModulePass] | str


class Placed:
    """Passes, and the stage at which they run.

    It is compared by identity, since xDSL's equality of passes overlooks state that is no field.
    """

    def __init__(self, stage: str, steps: Sequence[ModulePass]) -> None:
        self.stage, self.steps = stage, tuple(steps)

    def __repr__(self) -> str:
        return f"at({self.stage!r}, {','.join(map(str, self.steps))!r})"


def at(stage: str, *steps: PassLike) -> Placed:
    """Place passes at the stage "forward", "ge", "loop" or "scheduled" of the pipeline."""
    if stage not in STAGES:
        error = ValueError(f"the stage must be one of {', '.join(STAGES)}, got {stage!r}")
        raise hint(error, *(f"did you mean {name}?" for name in closest(str(stage), STAGES)))
    if not steps:
        raise TypeError("at takes a stage and then a pass, as in at('forward', my_pass)")
    placed = Placed(stage, [step for item in steps for step in instances(item)])
    _check(placed)
    return placed


def instances(item: PassLike) -> Sequence[ModulePass]:
    if isinstance(item, str):
        return passes.parse_passes(item)
    if isinstance(item, type) and issubclass(item, ModulePass):
        return [item()]
    if not isinstance(item, ModulePass):
        raise TypeError(f"a pass is a ModulePass, its class or its name, got {item!r}")
    return [item]


def placed_from(items: Iterable[PassLike | Placed]) -> tuple[Placed, ...]:
    """Check the argument `passes`. A pass that names no stage runs at "ge"."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise TypeError(f"passes must be a list of passes, got {items!r}")
    found: list[Placed] = []
    # Neighbours are checked together, since one of them may lower the module for the next.
    for has_stage, group in groupby(items, lambda item: isinstance(item, Placed)):
        listed: list[Any] = list(group)
        found += listed if has_stage else [at("ge", *listed)]
    return tuple(found)


def stages_of(step: ModulePass) -> Collection[str]:
    """Where `step` can find something to do. A pass of the user's says so in `stages`."""
    if isinstance(step, _LOWERINGS):
        return ("ge",)
    if type(step) not in passes.BUILT_IN:
        declared: Collection[str] = getattr(step, "stages", STAGES)
        return declared
    if "pyfront" in step.name:
        return ()
    if step.name.startswith("loop-"):
        return ON_LOOP
    return ON_GE if step.name.startswith("ge-") or isinstance(step, passes.ToGe) else STAGES


def _check(placed: Placed) -> None:
    reached: Sequence[str] = (placed.stage,)
    for step in placed.steps:
        allowed = [stage for stage in STAGES if stage in stages_of(step)]
        if isinstance(step, _LOWERINGS) and placed.stage == "ge":
            reached = ON_LOOP
        elif not set(reached) & set(allowed):
            raise _misplaced(step, reached[0], allowed)


def _misplaced(step: ModulePass, stage: str, allowed: Sequence[str]) -> ValueError:
    message = f"the pass {step.name} cannot apply at the stage '{stage}'"
    if not allowed:
        return ValueError(f"{message}, nor at any other, since no stage has the IR that it takes")
    places = " or ".join(f"passes.at('{name}', ...)" for name in allowed)
    return ValueError(f"{message}; place it with {places}")


def process_wide() -> tuple[Placed, ...]:
    """The passes of plug-ins and of `set_context`, which every compiled graph gets."""
    plugins.load_installed()
    return settings.plugin_passes + settings.passes


def only(placed: Iterable[Placed], stages: Collection[str]) -> tuple[Placed, ...]:
    return tuple(each for each in placed if each.stage in stages)


def take_symbols(placed: Iterable[Placed]) -> bool:
    """Whether all were written for symbolic extents. Otherwise each shape is compiled apart."""
    return all(getattr(step, "takes_symbols", False) for each in placed for step in each.steps)


def refuse_any(placed: Iterable[Placed], reason: str, *hints: str) -> None:
    """Refuse passes whose stage this compilation does not have."""
    for each in placed:
        names = ", ".join(step.name for step in each.steps)
        message = f"the pass {names} cannot run at the stage '{each.stage}', since {reason}"
        raise refusal(ValueError(message), *hints)


def check_backend(placed: Iterable[Placed], backend: str) -> None:
    if backend != "native":
        refuse_any(
            only(placed, ["scheduled"]),
            f"the back end '{backend}' has no schedule",
            "use the back end 'native', or the stage 'loop'",
        )


def missing_level(step: ModulePass, module: ModuleOp) -> str | None:
    """`ge` or `loop`, if `step` acts on that alone and `module` is at another level."""
    allowed, found = set(stages_of(step)), functions(module)
    if not allowed or isinstance(step, (passes.Pipeline, *_LOWERINGS)):
        return None
    is_python = any(isinstance(op, pyfront.Entry) for op in module.ops)
    on_tensors = [*map(is_on_tensors, found)]
    if allowed <= set(ON_LOOP) and (is_python or (found and all(on_tensors))):
        return "loop"
    if allowed <= set(ON_GE) and not any(on_tensors) and (is_python or _has_loops(module)):
        return "ge"
    return None


def _has_loops(module: ModuleOp) -> bool:
    return any(op.dialect_name() == "loop" for op in module.walk())


def interleaved(
    steps: Iterable[ModulePass], module: ModuleOp, placed: Sequence[Placed]
) -> Iterator[ModulePass]:
    """`steps` with their pipelines spelt out, and with each placed pass where its stage first comes.

    Each pass must have run before the next is asked for.
    """
    waiting: dict[Any, Sequence[Placed]] = {stage: only(placed, [stage]) for stage in STAGES}

    def due(stage: str | None) -> Iterator[ModulePass]:
        # A pipeline leaves IR of a later stage as it is, and so does not pass through its own.
        if waiting.get(stage) and (stage in ON_LOOP or not _has_loops(module)):
            for step in (step for each in waiting.pop(stage) for step in each.steps):
                yield step
                try:
                    verify(module)
                except InvalidIR as error:
                    raise hint(error, f"the pass {step.name} left this IR") from None

    def spelt_out(pipeline: passes.Pipeline) -> Iterator[ModulePass]:
        for step in pipeline.passes(module):
            yield from due(_BEFORE.get(type(step)))
            yield from spelt_out(step) if isinstance(step, passes.Pipeline) else (step,)
        yield from due(_AFTER.get(type(pipeline)))

    for step in steps:
        yield from spelt_out(step) if isinstance(step, passes.Pipeline) else (step,)


def run(
    steps: Iterable[ModulePass],
    module: ModuleOp,
    placed: Sequence[Placed],
    after: passes.Observer | None = None,
) -> ModuleOp:
    """As `passes.run`, with the user's passes at those of their stages that `steps` go through."""
    if not placed:
        return passes.run(steps, module, after=after)
    return passes.run(interleaved(steps, module, placed), module, new_context(), after)
