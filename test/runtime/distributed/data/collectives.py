"""Run by every process of a job. Each collective and its gradient is checked against NumPy."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, communication, mint, ops

communication.init()
rank, size = communication.get_rank(), communication.get_group_size()
left, right, last = (rank - 1) % size, (rank + 1) % size, size - 1
xs = np.random.default_rng(0).integers(-2, 3, (size, 2 * size, size)).astype(np.float32)
seeds = np.random.default_rng(1).integers(1, 5, (size, 2 * size * size * size)).astype(np.float32)


def ring(x):
    sent = ops.Send(7, right)(x * 2)
    return ops.Receive(7, left, x.shape, x.dtype)(x) + sent


def after_a_barrier(x):
    ops.Barrier()()
    return ops.AllReduce()(x[0, 0])


# Each has the function of one process, and the results of all from the inputs of all.
CASES = {
    "sum": (ops.AllReduce(), lambda xs: [xs.sum(0)] * size),
    "prod": (ops.AllReduce("prod"), lambda xs: [xs.prod(0)] * size),
    "gather": (ops.AllGather(), lambda xs: [np.concatenate(xs)] * size),
    "scatter": (ops.ReduceScatter(), lambda xs: np.split(xs.sum(0), size)),
    "reduce": (ops.Reduce(last), lambda xs: [xs.sum(0) * (at == last) for at in range(size)]),
    "broadcast": (lambda x: ops.Broadcast(last)((x,))[0], lambda xs: [xs[last]] * size),
    "exchange": (
        ops.AlltoAll(size, 0, 1),
        lambda xs: np.split(np.concatenate(xs, 1), size),
    ),
    "ring": (ring, lambda xs: np.roll(2 * xs, 1, 0)),
    "barrier": (after_a_barrier, lambda xs: [xs[:, 0, 0].sum()] * size),
}


def weighted(y, seed):
    return (y.reshape(-1) * seed[: y.size]).sum()


def expected_gradient(reference):
    """Each function is linear in any one element, so a difference is exact."""

    def total(xs):
        return sum(map(weighted, map(np.asarray, reference(xs)), seeds))

    gradient = np.zeros_like(xs[rank])
    for index in np.ndindex(gradient.shape):
        moved = xs.copy()
        moved[rank][index] += 1
        gradient[index] = total(moved) - total(xs)
    return gradient


def everything(x):
    seed = Tensor(seeds[rank])
    return [
        (function(x), ms.grad(lambda x, function=function: weighted(function(x), seed))(x))
        for function, _ in CASES.values()
    ]


ways = {"eager": everything} | {
    backend: ms.jit(everything, backend=backend) for backend in ("interp", "numpy", "native")
}
expected = [(reference(xs)[rank], expected_gradient(reference)) for _, reference in CASES.values()]
for way, run in ways.items():
    for name, found, wanted in zip(CASES, run(Tensor(xs[rank])), expected, strict=True):
        for actual, value in zip(found, wanted):
            np.testing.assert_array_equal(actual.asnumpy(), value, f"{name}, {way}", strict=False)

total = size * (size - 1) // 2
for dtype in (ms.float16, ms.bfloat16, ms.float64, ms.int8, ms.int64):
    assert ops.AllReduce()(Tensor([rank], dtype)).tolist() == [total]
assert ops.AllReduce("max")(Tensor([rank == 0, False])).tolist() == [True, False]
peak = ops.AllReduce("max")(Tensor([rank, np.nan if rank == 0 else 1], ms.float32)).asnumpy()
np.testing.assert_array_equal(peak, [last, np.nan])
fused_peak = ops.AllReduce("max").add_prim_attr("fusion", 1)
with_nan = Tensor(np.where(np.eye(size)[rank], np.nan, 1), ms.float32)
assert np.isnan(ms.jit(lambda x: fused_peak(x))(with_nan).asnumpy()).all()
# The sum of these leaves the dtype, or the integers of float32.
for value in (np.float16(60000), np.int8(-100), np.int32(2**31 - 1), np.int64(2**40 + 1)):
    mint.distributed.all_reduce(mean := Tensor(np.array([value])), "avg")
    np.testing.assert_array_equal(mean.asnumpy(), np.array([value]), strict=True)
assert ms.grad(ops.AllReduce("max"))(Tensor(float(rank))).item() == size * (rank == last)

weights = [ms.Parameter(Tensor(0.0), layerwise_parallel=is_own) for is_own in (False, True)]
reducer = ms.nn.DistributedGradReducer(weights, mean=True)
assert [dx.item() for dx in reducer((Tensor(2.0 * rank), Tensor(3.0)))] == [last, 3]

communication.create_group("ends", [0, last])
if rank in (0, last):
    assert communication.get_rank("ends") == (rank == last)
    assert ops.AllGather("ends")(Tensor([rank])).tolist() == [0, last]

x, parts, objects = Tensor([float(rank)]), [mint.zeros(1) for _ in range(size)], [None] * size
mint.distributed.all_gather(parts, x)
assert [part.item() for part in parts] == [*range(size)]
mint.distributed.scatter(x, [part + 5 for part in parts], last)
assert x.item() == rank + 5
mint.distributed.all_reduce(x)
assert x.item() == total + 5 * size
mint.distributed.all_gather_object(objects, {"rank": rank})
assert objects == [{"rank": at} for at in range(size)]
assert communication.get_local_rank_size() == size
print("passed")
