"""Running `-t upstream` with MLIR's own tools, which share no code with msir."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from msir.dialects.signature import entry_function, signature_of
from msir.dialects.symbolic import bind, evaluate, upper_bound
from msir.dialects.symbols import symbols_of
from msir.lowering.targets.upstream import to_upstream

needs_mlir = pytest.mark.skipif(
    not (shutil.which("mlir-opt") and shutil.which("mlir-runner")),
    reason="mlir-opt and mlir-runner are not on the PATH",
)
DIALECTS = {"func", "scf", "memref", "arith", "math"}
LOWERING = [
    "--convert-math-to-libm",
    "--arith-expand=include-bf16",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def tool(command, text):
    done = subprocess.run(command, input=text, capture_output=True, timeout=300)
    assert not done.returncode, f"{done.returncode}: {done.stderr.decode()[:2000]}"
    return done.stdout


def mlir_opt(text, *flags):
    return tool(["mlir-opt", *flags], text.encode()).decode()


def run(module, arrays, capacity=64):
    """The results of a module in `loop`. A caller in MLIR holds the inputs, and writes raw bytes."""
    text, env = to_upstream(module), symbols_of(module)
    assert set(re.findall(r"^ *(?:%\S+ = )?(\w+)\.\w", text, re.M)) <= DIALECTS
    arguments, results = signature_of(entry_function(module))
    names = [*env.facts.symbols] if env else []
    values = dict.fromkeys(names, capacity)
    if env:
        values |= bind(env, [x.spec.shape for x in arguments], [x.shape for x in arrays])
    outputs = [
        np.zeros([evaluate(upper_bound(n), values) for n in shape], dtype.numpy)
        for shape, dtype in (slot.spec for slot in results)
    ]
    header = re.search(r"func.func @main\((.*)\) {", text)[1]
    types = re.findall(r"memref<[^>]*>", header)
    if "%symbols" in header:
        outputs.append(np.array([*values.values()], np.int64))
    caller = _caller([*map(np.asarray, arrays), *outputs], types, len(arrays))
    lowered = mlir_opt(text.rstrip().removesuffix("}") + caller + "}", *LOWERING)
    command = ["mlir-runner", "-e", "caller", "--entry-point-result=void"]
    data = memoryview(tool(command, lowered.encode()))
    for output in outputs:
        output[...] = np.frombuffer(data, output.dtype, output.size).reshape(output.shape)
        data = data[output.nbytes :]
    if "%symbols" in header:
        values = dict(zip(names, outputs.pop().tolist()))
    shapes = [[evaluate(n, values) for n in slot.spec.shape] for slot in results]
    return [y.ravel()[: int(np.prod(shape))].reshape(shape) for y, shape in zip(outputs, shapes)]


def _caller(arrays, types, first_output):
    lines, body = ["func.func private @write(i32, i64, i64) -> i64"], []
    for at, (array, type) in enumerate(zip(arrays, types, strict=True)):
        raw = f"memref<{array.nbytes + 1}xi8>"
        sizes = [n for n, shown in zip(array.shape, type[7:].split("x")) if shown == "?"]
        value = f'dense<"0x{array.tobytes().hex()}00"> {{alignment = 64}}'
        lines.append(f'memref.global "private" @buffer{at} : {raw} = {value}')
        body += [f"%n{at}_{k} = arith.constant {n} : index" for k, n in enumerate(sizes)]
        extents = ", ".join(f"%n{at}_{k}" for k in range(len(sizes)))
        body += [
            f"%raw{at} = memref.get_global @buffer{at} : {raw}",
            f"%x{at} = memref.view %raw{at}[%zero][{extents}] : {raw} to {type}",
        ]
    operands = ", ".join(f"%x{at}" for at in range(len(arrays)))
    body.append(f"func.call @main({operands}) : ({', '.join(types)}) -> ()")
    for at, array in list(enumerate(arrays))[first_output:]:
        raw = f"memref<{array.nbytes + 1}xi8>"
        body += [
            f"%p{at} = memref.extract_aligned_pointer_as_index %raw{at} : {raw} -> index",
            f"%a{at} = arith.index_cast %p{at} : index to i64",
            f"%b{at} = arith.constant {array.nbytes} : i64",
            f"%w{at} = func.call @write(%out, %a{at}, %b{at}) : (i32, i64, i64) -> i64",
        ]
    opening = ["%zero = arith.constant 0 : index", "%out = arith.constant 1 : i32"]
    return "\n".join([*lines, "func.func @caller() {", *opening, *body, "return", "}"])
