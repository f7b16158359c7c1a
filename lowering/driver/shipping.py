"""Compiling a module ahead of time, to the four files of `ms-compile`."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from xdsl.dialects.builtin import ModuleOp

from msir.dialects import loop
from msir.dialects.diagnostics import hint, refusal
from msir.dialects.dtypes import Array, Spec, spec_of, spec_of_array
from msir.dialects.locations import locate
from msir.dialects.signature import Slot, entry_function, signature_of
from msir.dialects.symbolic import Origin, is_static, polynomial_of
from msir.dialects.symbolic.environment import comparison_text
from msir.dialects.symbols import symbols_of
from msir.lowering.compiling import compiling
from msir.lowering.driver import passes, placement
from msir.lowering.driver.variants import Boundary, with_hints
from msir.lowering.ge_passes.declare_symbols import DeclareSymbols
from msir.lowering.targets.llvm.program import print_program
from msir.lowering.targets.llvm.shipping.face import shipped_object
from msir.lowering.targets.llvm.shipping.header import header_of
from msir.lowering.targets.llvm.shipping.interface import Interface, Port, Stored, Variant
from msir.lowering.targets.processors import Architecture, architecture_of, processor_named
from msir.runtime.execution.shipped import FORMAT, MOST_AXES, VERSION
from msir.runtime.files import write_whole

_LIKELY_BATCH = 2
"""The hint of a free first axis. A schedule for few items serves many better than the reverse."""
_LENGTH_BYTES = 8
"""A safetensors file starts with the length of its header."""


def ship(
    module: ModuleOp,
    weights: Mapping[str, Array],
    stem: str | os.PathLike[str],
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    triple: str | None = None,
    cpus: Sequence[str] = (),
) -> dict[str, Any]:
    """Write `stem` with the suffixes .o, .h, .safetensors and .json, and return the manifest."""
    prefix, stem, architecture = prefix_of(stem), Path(stem), architecture_of(triple)
    with compiling():
        module = passes.run([DeclareSymbols(), passes.ToGe()], module)
        module = placement.run([passes.ToLoop()], _with_likely_batch(module), _placed_at("loop"))
        _refuse_callbacks(module)
        data, interface = _interface(module, weights, prefix, input_names, output_names)
        names = dict.fromkeys(cpus or _usual_processors(module, architecture))
        variants = [_variant(module, at, name, architecture) for at, name in enumerate(names)]
        variants.sort(key=lambda each: -len(each.processor.machine.features.split(",")))
        code = shipped_object(interface, variants, architecture)
    conditions = _conditions(variants)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "prefix": prefix,
        "target": architecture.triple,
        "processors": [variant.processor.machine.cpu for variant in variants],
        "inputs": [_entry(port.name, port.spec) for port in interface.inputs],
        "outputs": [_entry(port.name, port.spec) for port in interface.outputs],
        "state": [_entry(name, each.spec) for name, each in interface.state.items()],
        "conditions": conditions,
        "object_sha256": hashlib.sha256(code).hexdigest(),
    }
    stem.parent.mkdir(parents=True, exist_ok=True)
    write_whole(f"{stem}.o", code)
    write_whole(f"{stem}.h", header_of(interface, conditions).encode())
    write_whole(f"{stem}.safetensors", data)
    write_whole(f"{stem}.json", f"{json.dumps(manifest, indent=2)}\n".encode())
    return manifest


def prefix_of(stem: str | os.PathLike[str]) -> str:
    """The start of the C names: the file's name, with `_` for each character that C forbids."""
    name = os.path.basename(stem)
    prefix = re.sub(r"\W", "_", name, flags=re.ASCII)
    if not re.match("[A-Za-z]", prefix) or prefix.lower() == "msir":
        error = ValueError(f"the name {name!r} cannot begin the names of C functions")
        raise hint(error, "choose one that starts with a letter, and is not msir")
    return prefix


def _with_likely_batch(module: ModuleOp) -> ModuleOp:
    env, patterns = Boundary.of(module)
    firsts = (polynomial_of(shape[0]).symbols() for shape in patterns if len(shape) > 1)
    symbols = {name: env.facts.symbols[name] for names in firsts for name in names}
    hints = {name: max(s.least, _LIKELY_BATCH) for name, s in symbols.items() if s.hint is None}
    return with_hints(module, hints) if hints else module


def _refuse_callbacks(module: ModuleOp) -> None:
    for op in module.walk():
        if isinstance(op, loop.Print):
            error = NotImplementedError("a shipped model has no Python to format what it prints")
            raise locate(refusal(error, "return the value instead"), op.location)
        if isinstance(op, loop.Collective):
            error = NotImplementedError("a shipped model runs as one process")
            raise locate(refusal(error), op.location)


def _usual_processors(module: ModuleOp, architecture: Architecture) -> list[str]:
    sums = (op for op in module.walk() if isinstance(op, loop.Reduce))
    summed = {spec_of(load.buffer.type).dtype for op in sums for load in loop.accesses(op)}
    has_bytes = any(dtype.is_integer and dtype.bits == 8 for dtype in summed)
    return [*[architecture.for_bytes] * has_bytes, *architecture.usual]


def _placed_at(stage: str) -> Sequence[placement.Placed]:
    return placement.only(placement.process_wide(), [stage])


def _variant(module: ModuleOp, number: int, cpu: str, architecture: Architecture) -> Variant:
    processor, name = processor_named(cpu, architecture), f".{number}"
    copy = with_hints(module, {}) if symbols_of(module) else module.clone()
    placement.run([passes.ToNative.on(processor.target)], copy, _placed_at("scheduled"))
    return Variant(name, processor, print_program(copy, processor.target, processor.machine, name))


def _conditions(variants: Sequence[Variant]) -> list[str]:
    envs = [env for variant in variants if (env := variant.program.manifest.symbols)]
    obvious = {f"{name} >= 0" for env in envs for name in env.named(Origin.ARGUMENT)}
    texts = (comparison_text(*guard) for env in envs for guard in env.guards())
    return [text for text in dict.fromkeys(texts) if text not in obvious]


def _entry(name: str, spec: Spec) -> dict[str, Any]:
    shape = [
        extent if type(extent) is int else polynomial_of(extent).text() for extent in spec.shape
    ]
    return {"name": name, "dtype": spec.dtype.numpy.name, "code": spec.dtype.code, "shape": shape}


def _ports(kind: str, slots: Sequence[Slot], names: Sequence[str]) -> list[Port]:
    free = [(at, slot.spec) for at, slot in enumerate(slots) if slot.weight is None]
    if len(names) != len(free):
        names = [f"{kind}_{number}" for number in range(len(free))]
    ports = [Port(name, spec, at) for name, (at, spec) in zip(names, free)]
    for name, spec, _ in ports:
        _check_rank(f"the {kind} '{name}'", spec)
    return ports


def _check_rank(label: str, spec: Spec) -> None:
    if spec.ndim > MOST_AXES:
        raise ValueError(f"{label} has {spec.ndim} axes, and an msir_tensor at most {MOST_AXES}")


def _interface(
    module: ModuleOp,
    weights: Mapping[str, Array],
    prefix: str,
    input_names: Sequence[str],
    output_names: Sequence[str],
) -> tuple[bytes, Interface]:
    """The bytes of the weights file, and the interface that finds the weights in them."""
    arguments, results = signature_of(main := entry_function(module))
    successors = {slot.weight: at for at, slot in enumerate(results)}
    arrays = {
        slot.weight: _weight(slot, weights)
        for slot, value in zip(arguments, main.args)
        if slot.weight is not None and (value.uses or slot.weight in successors)
    }
    digest = hashlib.sha256(
        repr([(str(x.spec), x.weight) for x in (*arguments, *results)]).encode()
    )
    for array in arrays.values():
        digest.update(array.reshape(-1).view(np.uint8).data)
    fingerprint = digest.hexdigest()
    data = safetensors.numpy.save(arrays, {"msir_fingerprint": fingerprint})
    start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    entries = json.loads(data[_LENGTH_BYTES:start])
    stored = {
        name: Stored(
            at,
            start + entries[name]["data_offsets"][0],
            spec_of_array(arrays[name]),
            successors.get(name),
        )
        for at, name in enumerate(slot.weight for slot in arguments)
        if name in arrays
    }
    ports = _ports("input", arguments, input_names), _ports("output", results, output_names)
    mark = fingerprint.encode()
    interface = Interface(prefix, *ports, stored, len(data), mark, data.index(mark))
    for name, each in interface.state.items():
        _check_rank(f"the state '{name}'", each.spec)
    return data, interface


def _weight(slot: Slot, weights: Mapping[str, Array]) -> Array:
    if slot.weight is None or slot.weight not in weights:
        error = ValueError(f"the weight '{slot.weight}' is missing")
        raise hint(error, "write it with ms-opt --save-weights, and give it with --weights")
    array: Array = np.asarray(weights[slot.weight], order="C")
    found = spec_of_array(array)
    if found != (slot.spec if is_static(slot.spec.shape) else found.cast(slot.spec.dtype)):
        raise ValueError(f"the weight '{slot.weight}' must be {slot.spec}, got {found}")
    return array
