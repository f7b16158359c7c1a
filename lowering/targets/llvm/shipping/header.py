"""`NAME.h`."""

import re
from collections.abc import Sequence

from msir.dialects import dtypes as t
from msir.dialects.symbolic import polynomial_of
from msir.lowering.targets.llvm.shipping.interface import Interface, Port
from msir.runtime.execution.shipped import MOST_AXES, Failure

DTYPES = (t.F32, t.F16, t.BF16, t.F64, t.I8, t.I16, t.I32, t.I64, t.U8, t.U16, t.U32, t.U64, t.BOOL)

_HEADER = """\
/* A model that ms-compile wrote. Link its object file with -lm -lpthread.

{ports}
*/

#ifndef {name}_H
#define {name}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef MSIR_TENSOR
#define MSIR_TENSOR

/* The dtypes, by GE's codes. A bool takes one byte. */
enum {{
{dtypes}
}};

/* What a call returns. */
enum {{ MSIR_OK = 0, {failures} }};

/* A dense array in row-major order. */
typedef struct {{
  void *data;
  int32_t dtype, rank;
  int64_t shape[{axes}];
}} msir_tensor;

#endif

enum {{ {name}_INPUTS = {inputs}, {name}_OUTPUTS = {outputs} }};

/* One thread at a time may use a model. Other threads may open models of their own. */
typedef struct {name}_model {name}_model;

/* Open the model with its weights file, which must not change until the model is closed. With 0
   threads it uses every CPU that it may. On failure this returns NULL. */
{name}_model *{name}_open(const char *weights_path, int threads);

/* Run the model, and fill `outputs`. Their memory belongs to the model until its next run, and
   they may be inputs of that run. After a failure the state is unchanged, and the model usable. */
int {name}_run({name}_model *model, const msir_tensor *inputs, msir_tensor *outputs);

/* Give the state, such as a key-value cache, the values that it has in the weights file. */
int {name}_reset({name}_model *model);

/* Why the last call failed. For NULL, why the last {name}_open that failed did so. */
const char *{name}_error(const {name}_model *model);

/* End the model's threads, and free all its memory. NULL is ignored. */
void {name}_close({name}_model *model);

#ifdef __cplusplus
}}
#endif

#endif
"""


def header_of(interface: Interface, conditions: Sequence[str]) -> str:
    """`conditions` are those that the symbols of the inputs must meet."""
    lines = [*_described("inputs", interface.inputs), *_described("outputs", interface.outputs)]
    lines += [f"The extents must meet {condition}." for condition in conditions]
    return _HEADER.format(
        name=interface.prefix,
        ports="\n".join(f"   {_in_comment(line)}" for line in lines),
        dtypes=",\n".join(f"  MSIR_{each.numpy.name.upper()} = {each.code}" for each in DTYPES),
        failures=", ".join(f"MSIR_{each.name} = {each.value}" for each in Failure),
        axes=MOST_AXES,
        inputs=len(interface.inputs),
        outputs=len(interface.outputs),
    )


def _described(array: str, ports: Sequence[Port]) -> list[str]:
    return [
        f"{array}[{number}]: {name}, {spec.dtype.numpy.name} "
        f"[{', '.join(polynomial_of(extent).text() for extent in spec.shape)}]"
        for number, (name, spec, _) in enumerate(ports)
    ]


def _in_comment(text: str) -> str:
    """`text` without anything that could end a comment, begin one or join two lines."""
    return re.sub(r"[^ -~]|[\\?]|(?<=\*)/|(?<=/)\*", "_", text)
