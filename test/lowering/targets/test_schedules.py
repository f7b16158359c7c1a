"""Tiles, lanes, tails and threads, at each vector width, against NumPy in float64."""

import numpy as np
import pytest
from harness import assert_close, normal, sensitivity, tensors
from machines import MACHINES
from numpy.lib.stride_tricks import sliding_window_view

import msir as ms
from msir import nn, ops
from msir.dialects import loop
from msir.dialects.text import parse, to_text
from msir.dialects.verifier import verify
from msir.lowering.driver import backends, passes
from msir.lowering.targets import llvm as native
from msir.lowering.targets.llvm.program import print_program
from msir.lowering.targets.target import Target, target_of
from msir.runtime.execution import interp


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


CASES = {
    "product": (lambda a, b: a @ b, None, [(67, 45), (45, 131)]),
    "transposed product": (lambda a, b: a.T @ b.T + 1, None, [(33, 70), (83, 33)]),
    "matrix and vector": (lambda a, b: a @ b, None, [(37, 301), (301,)]),
    "vector and matrix": (lambda a, b: a @ b, None, [(1, 37), (37, 301)]),
    "product of two rows": (lambda a, b: a @ b.T, None, [(2, 37), (173, 37)]),
    "product of seven rows": (lambda a, b: a @ b + 1, None, [(7, 45), (45, 125)]),
    "batched product": (lambda a, b: a @ b.swapaxes(1, 2), None, [(3, 17, 9), (3, 21, 9)]),
    "distances": (lambda a, b: ((a[:, None] - b) ** 2).sum(2), None, [(101, 19), (7, 19)]),
    "deep product": (lambda a, b: a @ b + 1, None, [(23, 2502), (2502, 35)]),
    "product deeper than a chain": (lambda a, b: a @ b, None, [(7, 4099), (4099, 35)]),
    "near lanes": (
        lambda a: a[:, :101][:, ::-1] + a[:, 200::2] + a[:, ::-3][:, -101:] * a[:, ::4],
        None,
        [(3, 401)],
    ),
    "column sums": (lambda a: a.sum(0), None, [(1001, 77)]),
    "long sum": (lambda a: (a * a).sum(), None, [(300_007,)]),
    "variance": (lambda a: ((a - a.mean(0)) ** 2).max(0), None, [(100_003, 5)]),
    "columns times rows": (lambda a, b: a.T @ b, None, [(520, 259), (520, 270)]),
    "transpose": (lambda a: a.T * 2, None, [(301, 259)]),
    "softmax": (lambda a: ops.softmax(a), softmax, [(301, 133)]),
    "softmax beyond the cache": (lambda a: ops.softmax(a), softmax, [(3, 101, 533)]),
    "waves": (
        lambda a, b: ops.sin(a) * ops.exp(b),
        lambda a, b: np.sin(a) * np.exp(b),
        [(23, 101), (101,)],
    ),
    "sums of exponentials": (lambda a: ops.exp(a).sum(1), lambda a: np.exp(a).sum(1), [(3, 1061)]),
    "sum of row results": (lambda a: (a * a).max(1).sum(), None, [(301, 1999)]),
    "attention": (
        lambda q, k, v: ops.softmax(q @ k.swapaxes(1, 2)) @ v,
        lambda q, k, v: softmax(q @ k.swapaxes(1, 2)) @ v,
        [(2, 379, 5), (2, 353, 5), (2, 353, 7)],
    ),
}


def scheduled(function, arrays, target):
    module = passes.run(
        [passes.ToNative.on(target)], ms.jit(function).lower(*tensors(*arrays)).loop
    )
    verify(module)
    return module


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.cpu)
@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_each_targets_schedule_compiles_for_it_and_is_right_here(case, machine):
    function, reference, shapes = CASES[case]
    arrays = [normal(*shape) for shape in shapes]
    module = scheduled(function, arrays, target_of(machine))
    expected = (reference or function)(*(array.astype(np.float64) for array in arrays))
    scale = sensitivity(reference or function, *arrays)
    assert_close(
        native.load(module, target_of(machine))(arrays), [expected.astype(np.float32)], scale=scale
    )
    assert print_program(module, target_of(machine), machine).compile().code.startswith(b"\x7fELF")


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.cpu)
@pytest.mark.parametrize("shape", [(10**7,), (250_019,), (3, 16_001)])
def test_a_long_sum_is_as_accurate_as_numpys(shape, machine):
    """Equal terms all round the same way, so they drift the most."""
    x = np.empty(shape, np.float32)
    run = native.load(scheduled(lambda x: x.sum(-1), [x], target_of(machine)), target_of(machine))
    ours, numpys = [], []
    for term in np.linspace(0.1, 0.9, 13, dtype=np.float32):
        x.fill(term)
        exact = float(term) * shape[-1]
        ours.append(np.abs(np.float64(run([x])[0]) / exact - 1).max())
        numpys.append(np.abs(np.float64(x.sum(-1)) / exact - 1).max())
    assert max(ours) <= max(numpys) + np.finfo(np.float32).eps


@pytest.mark.parametrize("bits", [128, 512])
@pytest.mark.parametrize("rows", [2, 7, 12])
def test_a_tile_whose_rows_lie_side_by_side_in_memory(rows, bits):
    module = parse(f"""
        func.func @main(%x: memref<37x29xf16>, %z: memref<29x37xf16>, %y: memref<37x29xf16> {{loop.result}}) {{
          loop.parallel (%i, %j) in [29, 37] unroll [{rows}, 1] lanes 32 {{
            %a = loop.load %x[%j, %i] : f16
            %b = loop.load %z[%i, %j] : f16
            %difference = loop.sub %a, %b : f16
            loop.store %difference, %y[%j, %i]
          }}
          func.return
        }}""")
    x, z = normal(37, 29, dtype=np.float16), normal(29, 37, dtype=np.float16)
    assert_close(native.load(module, Target(bits, 16))([x, z]), [x - z.T], tolerance=0)


@pytest.mark.parametrize(("extent", "rows"), [(2, 6), (8, 6), (20, 6), (19, 6), (15, 7), (28, 12)])
def test_a_short_last_tile_leaves_each_row_computed_once(extent, rows):
    y = f"memref<19x{extent}xf32>"
    module = parse(f"""
        func.func @main(%a: memref<{extent}x5xf32>, %b: memref<5x19xf32>, %c: {y}, %y: {y} {{loop.result}}) {{
          loop.copy %c, %y
          loop.parallel (%i, %j) in [{extent}, 19] unroll [{rows}, 1] lanes 16 {{
            %sum = loop.reduce add (%k) in [5] : f32 {{
              %left = loop.load %a[%i, %k] : f32
              %right = loop.load %b[%k, %j] : f32
              %term = loop.mul %left, %right : f32
              loop.yield %term
            }}
            %old = loop.load %y[%j, %i] : f32
            %new = loop.add %old, %sum : f32
            loop.store %new, %y[%j, %i]
          }}
          func.return
        }}""")
    verify(passes.run(passes.parse_passes("loop-balance-tails"), module))
    a, b, c = normal(extent, 5), normal(5, 19), normal(19, extent)
    assert_close(native.load(module, Target(512, 32))([a, b, c]), [c + (a @ b).T])


@pytest.mark.parametrize("target", [Target(128, 16), Target(512, 32)], ids=lambda t: t.bits)
@pytest.mark.parametrize("keeps", [False, True])
def test_scores_under_a_mask_are_needed_only_where_it_keeps_one(keeps, target):
    def attention(mask, q, k, v, where=ops.where, softmax=ops.softmax):
        scores = q @ k.swapaxes(1, 2) / 4
        return softmax(where(mask, scores, -1e9) if keeps else where(mask, -1e9, scores)) @ v

    kept = np.tri(61, 211, dtype=bool)
    kept[[7, 40, 60], [210, 131, 100]] = True
    arrays = [kept == keeps, normal(2, 61, 17), normal(2, 211, 17), normal(2, 211, 3)]
    arrays[2][:, 150] = np.nan
    expected = attention(*arrays[:1], *map(np.float64, arrays[1:]), np.where, softmax)
    module = scheduled(attention, arrays, target)
    assert any(op.skips_masked for op in module.walk() if isinstance(op, loop.Reduce))
    scale = sensitivity(attention, *arrays, np.where, softmax)
    assert_close(native.load(module, target)(arrays), [expected.astype(np.float32)], scale=scale)


@pytest.mark.parametrize("target", [Target(128, 16), Target(256, 16)], ids=["plain", "fused"])
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_wave_is_within_4_ulp_beside_each_zero_and_crest(name, target):
    x, wave = np.float32(np.arange(-700_000, 700_000) * (np.pi / 2)), getattr(ops, name)
    (actual,) = native.load(scheduled(lambda x: wave(x), [x], target), target)([x])
    np.testing.assert_array_max_ulp(actual, np.float32(getattr(np, name)(np.float64(x))), 4)


def test_one_exponential_among_many_that_vanish():
    x = np.full((4, 512), -200, np.float32)
    x[[0, 1, 2], [0, 317, 511]] = -100, np.nan, 1
    np.testing.assert_allclose(ms.jit(ops.exp)(*tensors(x)).asnumpy(), np.exp(x), rtol=1e-6)


def scores_too(q, k):
    scores = q @ k.swapaxes(-1, -2)
    return scores, (scores - scores.max(-1)[..., None]) @ k


def later_rows_are_needed(q, k):
    return (q @ k.swapaxes(-1, -2))[..., ::-1, :] @ k


def two_products(q, k):
    return (q @ k.swapaxes(-1, -2)) @ k


@pytest.mark.parametrize("batch", [(), (2, 9)])
@pytest.mark.parametrize(
    ("function", "is_fused"),
    [(two_products, True), (scores_too, True), (later_rows_are_needed, False)],
)
def test_blocks_of_rows_pass_through_several_kernels(function, is_fused, batch, backend):
    arrays = [normal(*batch, 7 if batch else 211, 2), normal(*batch, 9, 2)]
    module = ms.jit(function).lower(*tensors(*arrays)).loop
    before = len(loop.kernels(module))
    verify(passes.run(passes.parse_passes("loop-fuse-blocks{block_bytes=600}"), module))
    is_nested = any(isinstance(k.body.last_op, loop.Parallel) for k in loop.kernels(module)[-1:])
    assert before > 1 and is_nested == (is_fused or bool(batch))
    passes.run(passes.parse_passes("loop-thread{least_work=1},loop-plan-memory"), module)
    expected = function(*arrays)
    expected = expected if isinstance(expected, tuple) else [expected]
    assert_close(
        backends.load(module, backend)(arrays), expected, scale=sensitivity(function, *arrays)
    )


def test_branches_side_by_side(backend):
    def towers(x, w):
        stem = x @ w
        tops = [((stem + n) @ w) @ w for n in range(5)]
        return (tops[0] @ w + tops[1]) @ w, tops[2], tops[3], tops[4]

    arrays = [normal(3, 9), normal(9, 9)]
    module = ms.jit(towers).lower(*tensors(*arrays)).loop
    passes.run(passes.parse_passes("loop-form-streams{least_work=1},loop-plan-memory"), module)
    module = parse(to_text(module))
    assert max(len(op.regions) for op in module.walk() if isinstance(op, loop.Streams)) > 2
    run = backends.load(module, backend)
    for _ in range(1 if backend == "interp" else 50):
        assert_close(run(arrays), towers(*arrays), scale=sensitivity(towers, *arrays))


def test_the_interpreter_runs_tiled_nests():
    a, b = normal(13, 5), normal(21, 5)
    assert_close(
        interp.load(scheduled(lambda a, b: a @ b.T, [a, b], Target(128, 16)))([a, b]),
        [a @ b.T],
        scale=abs(a) @ abs(b).T,
    )


@pytest.mark.parametrize(
    ("channels", "group", "stride", "dilation"),
    [((3, 19), 1, 1, 1), ((6, 4), 2, 2, 1), ((18, 18), 18, 1, 2)],
)
def test_convolution_and_its_gradients(channels, group, stride, dilation, backend):
    x, w = normal(2, channels[0], 7, 6), normal(channels[1], channels[0] // group, 3, 3)

    def convolve(x, w):
        windows = sliding_window_view(
            np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), [2 * dilation + 1] * 2, (2, 3)
        )
        windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
        grouped = windows.reshape(2, group, -1, *windows.shape[2:])
        y = np.einsum("ngchwij,gocij->ngohw", grouped, w.reshape(group, -1, *w.shape[1:]))
        return y.reshape(2, -1, *y.shape[3:])

    conv = nn.Conv2d(*channels, 3, stride, "pad", 1, dilation, group, weight_init=ms.Tensor(w))
    dy = normal(*convolve(x, w).shape)
    loss = ms.grad(lambda x: conv(x) * ms.Tensor(dy), 0, conv.weight)
    y, (dx, dw) = ms.jit(lambda x: (conv(x), loss(x)))(ms.Tensor(x))
    assert_close(y, convolve(x, w), scale=convolve(abs(x), abs(w)))
    # A convolution is linear in each operand, so its gradients are its transposes.
    u, v = normal(*x.shape, seed=1), normal(*w.shape, seed=1)
    assert np.vdot(dx, u) == pytest.approx(np.vdot(dy, convolve(u, w)), rel=1e-4)
    assert np.vdot(dw, v) == pytest.approx(np.vdot(dy, convolve(x, v)), rel=1e-4)


def test_packed_weights_follow_their_parameter():
    dense, x = nn.Dense(70, 130, has_bias=False), normal(40, 70)
    compiled = ms.jit(dense)
    for seed in (0, 0, 1):
        if seed:
            dense.weight.set_data(ms.Tensor(normal(130, 70, seed=seed)))
        w = dense.weight.asnumpy().T
        assert_close(compiled(ms.Tensor(x)), x @ w, scale=abs(x) @ abs(w))


def test_code_from_the_disk_cache_prints_and_raises(capsys):
    def pick(x):
        print(x[0], end="!")
        return x[x[1]]

    for _ in range(2):
        with pytest.raises(IndexError, match="index 2 is out of range"):
            ms.jit(pick)(ms.Tensor([7, 2]))
    assert capsys.readouterr().out == "7!7!"


def test_a_loop_that_swaps_its_buffers_can_end_after_any_iteration(capsys):
    def stir(a, b, count):
        while count > 0:
            a, b, count = a[::-1] + b, (b.T - a).reshape(-1)[::-1].reshape(70, 70), count - 1
            print(int(count))
        return a, b

    compiled, a, b = ms.jit(stir), normal(70, 70), normal(70, 70, seed=1)
    for count in range(5):
        expected, printed = stir(a, b, count), capsys.readouterr().out
        assert_close(compiled(*tensors(a, b, count)), expected, tolerance=0)
        assert capsys.readouterr().out == printed


def test_a_stencil_with_a_large_border_copy(backend):
    def sweep(grid):
        for _ in range(2):
            grid[1:-2, 1:-1] = grid[:-3, 2:] - grid[1:-2, 1:-1]
        return grid

    grid = normal(182, 183)
    assert_close(ms.jit(sweep)(ms.Tensor(grid)), sweep(grid.copy()))


def test_the_gradient_of_a_filter_from_an_image_with_channels_last():
    def gradient(x, dy):
        def weighted(weight):
            return (ops.conv2d(x, weight, pad_mode="pad", padding=1) * dy).sum()

        return ms.grad(weighted)(ops.ones((64, 35, 3, 3)))

    x, dy = normal(4, 35, 23, 22), normal(4, 64, 23, 22)
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    expected = np.einsum("nohw,nihwyx->oiyx", dy.astype(np.float64), windows, optimize=True)
    module = scheduled(gradient, [x, dy], Target(256, 16))
    assert "memref<35x4x25x24xf32>" in to_text(module)
    (actual,) = native.load(module, Target(256, 16))([x, dy])
    assert_close(actual, expected.astype(np.float32), scale=np.abs(expected).max())
