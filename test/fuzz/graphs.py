"""Random `ge` graphs through every optimisation and back end, against the unoptimised interpreter.

That is in turn compared with eager mode, which shares no lowering with it.
"""

import dataclasses
import random
import traceback

import numpy as np

from fuzz import Fault, origin
from fuzz.recipes import Recipe, stage
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import verify
from msir.lowering.driver import backends, passes
from msir.lowering.loop_passes import pipeline
from msir.lowering.targets.target import Target

SPREADS_ALLOWED = 16


def routes(draw):
    """Pairs of passes and a back end, the reference first."""
    convert = passes.PASSES["convert-ge-to-loop"]()
    yield [convert], "interp"
    yield [passes.ToLoop()], "numpy"
    yield [passes.ToNative()], "native"
    optimisations = [
        kind()
        for name, kind in passes.PASSES.items()
        if name.startswith("ge-")
        and "check" not in name
        and all(field.default is not dataclasses.MISSING for field in dataclasses.fields(kind))
    ]
    schedule = [
        *pipeline.simplifications(),
        *pipeline.schedule(Target(draw.choice((128, 256, 512)), draw.choice((16, 32)))),
    ]
    # The graphs are small, so these passes fire only with lower profitability thresholds.
    low_thresholds = {
        "loop-fuse-blocks": {"block_bytes": draw.choice((16, 64, 256))},
        "loop-swap-buffers": {"least_bytes": 1},
        "loop-thread": {"least_work": draw.choice((1, 1000))},
        "loop-form-streams": {"least_work": 1},
    }
    schedule = [
        type(step)(**low_thresholds[step.name]) if step.name in low_thresholds else step
        for step in schedule
    ]
    steps = [
        *draw.choices(optimisations, k=draw.randint(0, 5)),
        convert,
        *(step for step in schedule if draw.random() < 0.7),
    ]
    yield steps, draw.choice(("interp", "numpy", "native", "native"))


def differs(found, expected, spread):
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return np.ones(expected.shape, bool)
    if found.dtype.kind in "biu":
        return found != expected
    return ~np.isclose(
        found.astype(float), expected.astype(float), 0, SPREADS_ALLOWED * spread, equal_nan=True
    )


def fault_of(outputs, seed):
    module, inputs = stage(outputs)
    expected = [output.array for output in outputs]
    for number, (steps, backend) in enumerate(routes(random.Random(seed))):
        route = f"-p '{','.join(str(step.spec()) for step in steps)}' --backend {backend}"
        try:
            lowered = passes.run(steps, module.clone(), after=lambda _, changed: verify(changed))
            if number == 3:
                lowered = parse(to_text(lowered))
            results = backends.load(lowered, backend)([array.copy() for array in inputs])
        except Exception as error:
            return Fault(origin(error), f"{route}\n{to_text(module)}{traceback.format_exc(-4)}")
        for at, (output, found, wanted) in enumerate(zip(outputs, results, expected, strict=True)):
            with np.errstate(all="ignore"):
                wrong = differs(found, wanted, output.uncertainty)
            if wrong.any():
                last = list(module.walk())[-1].operands[at].owner
                shown = "\n".join(f"input: {array.ravel()[:12]}" for array in inputs)
                return Fault(
                    f"{backend} differs from {'the reference' if number else 'eager mode'} at {getattr(last, 'name', 'an input')}",
                    f"{route}\n{to_text(module)}{shown}\nresult {at} at {np.flatnonzero(wrong)[:6]}: {found[wrong][:6]}, expected {wanted[wrong][:6]}",
                )
        if number == 0:
            expected = results
    return None


def check(seed):
    recipe = Recipe(random.Random(seed))
    if fault := fault_of(recipe.outputs, seed):
        # The earliest value that fails alone gives the smallest graph.
        alone = (fault_of([value], seed) for value in recipe.values if value.function)
        raise next(filter(None, alone), fault)
