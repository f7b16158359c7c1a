# RUN: python "%s" "%t.bin" | filecheck "%s"
# The rules are numbered as in docs/ge.md.
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from msir import ge
from msir.dialects.diagnostics import where_raised

FLOATS = ge.TensorDesc(ge.Shape([2]), ge.FORMAT_ND, ge.DT_FLOAT)


def data(name="data"):
    return ge.op.Data(name).update_input_desc_x(FLOATS).update_output_desc_y(FLOATS)


def const(value):
    return ge.op.Const("const").set_attr_value(ge.Tensor.from_numpy(value))


def add(inputs, *outputs):
    ge.Session().add_graph(0, ge.Graph("g").set_inputs(inputs).set_outputs(outputs))


@contextmanager
def refused(rule):
    try:
        yield data()
    except ge.GraphError as error:
        print(f"{rule}: {error}", *(f"at line {place.line}" for place in where_raised(error)))
    else:
        sys.exit(f"{rule}: accepted")


# CHECK: 1: there is no operator Softmaxv2; did you mean 'SoftmaxV2'?
with refused(1):
    ge.op.Softmaxv2()
# CHECK-NEXT: 1: Conv2D has no set_input_fliter; did you mean 'set_input_filter'?
with refused(1) as x:
    ge.op.Conv2D("conv").set_input_fliter(x)
# CHECK-NEXT: 1: AddN has no set_input_x; did you mean 'set_dynamic_input_x'?
with refused(1) as x:
    ge.op.AddN().set_input_x(x)
# CHECK-NEXT: 1: AddN needs create_dynamic_input_x(count) before 'x' is used (node 'sum')
with refused(1) as x:
    ge.op.AddN("sum").set_dynamic_input_x(0, x)
# CHECK-NEXT: 1: graph 'g' has 2 nodes named 'data'
with refused(1) as x:
    add([x], ge.op.Neg("data").set_input_x(x))

# CHECK-NEXT: 2: Add needs its input 'x2'; call set_input_x2(source) (node 'sum') at line 55
with refused(2) as x:
    add([x], ge.op.Add("sum").set_input_x1(x))
# CHECK-NEXT: 2: Sort has 2 outputs (y1, y2), so the one to use must be named (node 'sort')
with refused(2):
    ge.op.Neg().set_input_x(ge.op.Sort("sort"))
# CHECK-NEXT: 2: the graph has a cycle: 'sum' -> 'neg' -> 'sum'
with refused(2) as x:
    total = ge.op.Add("sum").set_input_x1(x)
    add([x], total.set_input_x2(ge.op.Neg("neg").set_input_x(total)))
# CHECK-NEXT: 2: the graph has a cycle: 'data' -> 'neg' -> 'data'
with refused(2) as x:
    add([x], x.add_control_input(ge.op.Neg("neg").set_input_x(x)))
# CHECK-NEXT: 2: If needs its subgraph 'then_branch'; call set_subgraph_builder_then_branch(f)
with refused(2) as x:
    add([x], ge.op.If().set_input_cond(x).create_dynamic_output_output(1))

# CHECK-NEXT: 3: Cast needs its attribute 'dst_type' (node 'cast')
with refused(3) as x:
    add([x], ge.op.Cast("cast").set_input_x(x))
# CHECK-NEXT: 3: Conv2D has a wrong attribute 'strides': must be of kind ListInt, got 1
with refused(3):
    ge.op.Conv2D().set_attr_strides(1)

# CHECK-NEXT: 4: Neg has shape [2] on 'y', but its desc says [3] (node 'neg')
with refused(4) as x:
    add([x], ge.op.Neg("neg").set_input_x(x).update_output_desc_y(ge.TensorDesc([3])))

# CHECK-NEXT: 5: Data needs a desc on both 'x' and 'y'; call update_output_desc_y (node 'half')
with refused(5):
    add([half := ge.op.Data("half").update_input_desc_x(FLOATS)], half)
# CHECK-NEXT: 5: Data needs equal descs, but 'x' has TensorDesc(Shape([3])
with refused(5) as x:
    add([x], x.update_input_desc_x(ge.TensorDesc([3])))
# CHECK-NEXT: 5: Data has index 0, but is Data number 1 of set_inputs; call set_attr_index(1)
with refused(5) as x:
    add([x, data("second")], x)
# CHECK-NEXT: 5: Data is connected to the graph, but is missing from set_inputs (node 'second')
with refused(5) as x:
    add([x], ge.op.Add().set_input_x1(x).set_input_x2(data("second")))

# CHECK-NEXT: 6: the data has 2 bytes, but TensorDesc(Shape([2]), FORMAT_ND, DT_FLOAT) needs 8
with refused(6):
    ge.Tensor(FLOATS, b"12")
# CHECK-NEXT: 6: Const has a wrong attribute 'value': {{.*}} has no data; call set_data
with refused(6):
    ge.op.Const().set_attr_value(ge.Tensor(FLOATS))

# CHECK-NEXT: 7: {{.*}}.bin has 7 bytes, but {{.*}} needs 8
with refused(7):
    Path(sys.argv[1]).write_bytes(bytes(7))
    ge.Tensor.from_bin(sys.argv[1], FLOATS)
# CHECK-NEXT: 7: cannot open {{.*}}.absent: No such file
with refused(7):
    ge.Tensor.from_bin(sys.argv[1] + ".absent", FLOATS)

# CHECK-NEXT: 8: Assign updates 'ref' in place, so the Const 'const' must not feed it
with refused(8) as x:
    add([x], ge.op.Assign().set_input_ref(const(np.ones(2, np.float32))).set_input_value(x))


def convolution(format, dtype):
    image = const(np.ones((1, 1, 1, 1), np.int8))
    conv = ge.op.Conv2D("conv").set_input_x(image).set_input_filter(image)
    conv.set_attr_strides([1] * 4).set_attr_pads([0] * 4)
    conv.update_input_desc_x(ge.TensorDesc(ge.Shape(), format, ge.DT_INT8))
    add([image], conv.update_output_desc_y(ge.TensorDesc(ge.Shape(), ge.FORMAT_ND, dtype)))


# CHECK-NEXT: 9: Conv2D needs 'x' in format NCHW or NHWC, got HWCN (node 'conv')
with refused(9):
    convolution(ge.FORMAT_HWCN, ge.DT_INT32)
# CHECK-NEXT: 10: Conv2D has DT_INT32 on 'y', but its desc says DT_INT8 (node 'conv')
with refused(10):
    convolution(ge.FORMAT_NCHW, ge.DT_INT8)

# CHECK-NEXT: 11: AddN must not use create_dynamic_input_x and create_dynamic_input_byindex_x together
with refused(11):
    ge.op.AddN().create_dynamic_input_x(1).create_dynamic_input_byindex_x(1, 0)
# CHECK-NEXT: 11: ConcatV2 has its inputs in the order (concat_dim, x0), but its prototype has (x0, concat_dim); call create_dynamic_input_byindex_x(1, 0)
with refused(11) as x:
    joined = ge.op.ConcatV2().create_dynamic_input_x(1).set_dynamic_input_x(0, x)
    add([x], joined.set_input_concat_dim(const(np.int32(0))))

# CHECK-NEXT: 12: AddN has 2 slots for 'x', counted from 0, got slot 2
with refused(12) as x:
    ge.op.AddN().create_dynamic_input_x(2).set_dynamic_input_x(2, x)
# CHECK-NEXT: 12: AddN needs its input 'x1'; call set_dynamic_input_x(1, source)
with refused(12) as x:
    add([x], ge.op.AddN().create_dynamic_input_x(2).set_dynamic_input_x(0, x).set_attr_N(2))
# CHECK-NEXT: 12: AddN needs N = 2 inputs for 'x', and at least one, got 1
with refused(12) as x:
    add([x], ge.op.AddN().create_dynamic_input_x(1).set_dynamic_input_x(0, x).set_attr_N(2))


def split(x, dim, outputs):
    node = ge.op.Split("split").set_input_x(x).set_input_split_dim(dim).set_attr_num_split(2)
    return node.create_dynamic_output_y(outputs)


# CHECK-NEXT: 13: Split has no output 'y2'; it has y0, y1
with refused(13) as x:
    ge.op.Neg().set_input_x(split(x, x, 2), "y2")
# CHECK-NEXT: 13: Split gives 2 results, but has 3 outputs
with refused(13) as x:
    add([x], split(x, const(np.int32(0)), 3))

# CHECK-NEXT: 14: Split does not take Int64 for 'split_dim'; it takes Int32
with refused(14) as x:
    add([x], split(x, const(np.int64(0)), 2))
# CHECK-NEXT: 14: Split needs 'split_dim', which decides the shape of its result, to depend on constants and shapes alone
with refused(14) as x:
    add([x], split(x, ge.op.Cast().set_input_x(x).set_attr_dst_type(ge.DT_INT32), 2))

# CHECK-NEXT: 15: AddN does not take Bool for 'x0'; {{.*}}; insert a Cast with dst_type = 0 (DT_FLOAT) (node 'sum')
with refused(15) as x:
    total = ge.op.AddN("sum").create_dynamic_input_x(2).set_attr_N(2).set_dynamic_input_x(1, x)
    add([x], total.set_dynamic_input_x(0, ge.op.Greater().set_input_x1(x).set_input_x2(x)))

# CHECK-NEXT: 16: Cast cannot give DT_UINT1
with refused(16) as x:
    add([x], ge.op.Cast().set_input_x(x).set_attr_dst_type(ge.DT_UINT1))

# CHECK-NEXT: 17: Const has format FRACTAL_Z on 'y', which graph building refuses
with refused(17):
    weight = ge.op.Const().set_attr_value(ge.Tensor.from_numpy(np.ones(1), ge.FORMAT_FRACTAL_Z))
    add([weight], weight)
# CHECK-NEXT: 17: Data has format NC1HWC0 on 'x', which graph building refuses
with refused(17) as x:
    x.update_input_desc_x(ge.TensorDesc([2], ge.FORMAT_NC1HWC0))

count = 0
for format in ge.Format:
    try:
        ge.op.Relu().update_input_desc_x(ge.TensorDesc([2], format))
    except ge.GraphError:
        count += 1
# CHECK-NEXT: 24 formats are refused
print(count, "formats are refused")
