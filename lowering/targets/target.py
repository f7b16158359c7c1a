"""The machine that code is generated for, and every constant that tunes code for it."""

from dataclasses import dataclass, field, replace
from functools import cache

from xdsl.ir import Operation

from msir.dialects import loop
from msir.dialects.loop.measures import TRANSCENDENTAL, element_bits, operation_count
from msir.dialects.symbolic import estimate
from msir.lowering.targets.dots import DOTS, Dot
from msir.runtime import platform
from msir.runtime.execution.machine import Machine, host


@dataclass(frozen=True)
class Fusion:
    most_ops: int = 96
    """The largest body that `loop-fuse` builds."""
    look_back: int = 8
    """How many earlier statements `loop-fuse` searches for a partner."""
    least_blocks: int = 16
    """`loop-fuse-blocks` leaves at least this many blocks, to keep the threads busy."""
    longest_chain: int = 16
    """How many consecutive statements `loop-fuse-blocks` considers together."""
    least_swapped_bytes: int = 16 << 10
    """A smaller copy is too cheap for `loop-swap-buffers` to double a loop's code."""
    least_donated_bytes: int = 16 << 10
    """Smaller state costs less to copy than to lend."""
    least_outlined: int = 8
    """`loop-outline` leaves a stack alone if that would spare fewer statements their compilation."""


@dataclass(frozen=True)
class Tiling:
    """Costs are in cycles."""

    most_rows: int = 12
    most_vectors: int = 8
    accumulators_to_hide_latency: int = 10
    strided_element: float = 1.5
    scattered_element: float = 6
    transposed_element: float = 0.4
    transposed_in_tile: float = 1.5
    uncached_element: float = 2
    """Writing an element to main memory and reading it back."""
    horizontal_sum: float = 6
    hoisted_factor: float = 0.1
    """A hoisted copy is not free: it takes memory, and time in the first call."""
    uncached_panel_factor: float = 1.2
    symbolic_lanes_factor: float = 1.1
    """Lanes along a symbolic axis need a masked remainder, so a static axis is preferred."""
    symbolic_stride_factor: float = 1.05
    """Rows that are a symbolic distance apart each take a register for their address."""
    most_symbolic_rows: int = 8
    """The code of a tile grows with the square of this."""
    column_stride: int = 128
    """From this stride on, reading down a column wastes most of each cache line."""
    least_panels_to_pack: int = 4
    least_reuse_to_pack: int = 32
    set_bytes: int = 4096
    """Addresses this far apart compete for one set of L1."""
    rows_in_a_set: int = 6
    least_reuse_to_widen: int = 32
    integer_product: float = 3
    """A multiplication of 32-bit integers and its addition, in fused multiply-adds."""
    shallow_depth: int = 128
    """A product of up to this depth waits for its stores, unless they are near each other."""
    zero_block: int = 128
    """A product tests so many terms at once for being zeros."""
    least_reuse_to_skip_zeros: int = 32
    dot_product_rows: int = 8
    """The unroll count of a tile of dot products. A tile with two axes takes half on each."""


@dataclass(frozen=True)
class Vectorizing:
    """Costs are in cycles."""

    gathered_lane: float = 1.0
    scattered_lane: float = 1.5
    longest_shuffled_stride: int = 4
    distant_factor: float = 4
    """Scales the cost of a copy whose lanes each take a cache line of their own."""
    horizontal_sum: float = 8
    short_body: int = 12
    """A body of at most this many ops leaves registers free for unrolling."""
    many_points: int = 1024
    """From this many points on, interleaved vectors repay their extra code."""
    interleaved_registers: int = 4
    """So many evaluations of a function such as `exp` hide its latency, even if constants spill."""
    accumulators: int = 4
    """Independent totals hide the latency of addition. A long body takes half as many."""
    gathered_row_registers: int = 4
    """How many registers of a gathered row one iteration of a short body takes."""
    least_masked_terms: int = 16
    """A shorter reduction costs no more than testing its mask."""
    least_lanes_to_branch: int = 16
    """From so many lanes on, `exp` repays a test for whether none or all of them are extreme."""


@dataclass(frozen=True)
class Reductions:
    most_points: int = 256
    """A kernel with more points has enough parallelism without partial results."""
    least_work: int = 1 << 18
    least_terms: int = 4096
    blocks: int = 16
    most_partial_sums: int = 1 << 18
    most_partial_convolutions: int = 1 << 22
    """A convolution gains more from blocks, since its windows then stay in cache too."""
    least_reuse: int = 16
    streamed_rows: int = 16
    """The hardware's prefetcher follows this many rows at once."""
    least_streamed_bytes: int = 2048
    most_streamed_reuse: int = 4
    """With more reuse, the partial results would be a large share of the matrix."""
    typical_rows: int = 128
    """Stands for a symbolic number of rows, where the layout of a weight depends on it."""
    longest_chain: int = 256
    """The most float32 additions into one accumulator."""
    longest_tiled_chain: int = 4096
    """Finishing a register tile is expensive, and products of mixed signs drift less than sums."""
    longest_lane_chain: int = 64
    run: int = 16
    """NumPy adds runs of this length along a row and joins them pairwise."""


@dataclass(frozen=True)
class Threading:
    least_work: int = 150_000
    enough_iterations: int = 128
    fewest_iterations: int = 16
    """Splitting the innermost variable slows its loop, so it is split only below this count."""
    symbolic_headroom: int = 64
    """A kernel of symbolic size can use threads if this many times its likely work would."""
    least_stream_work: int = 300_000
    most_stream_kernels: int = 128
    """This bounds the search, and the number of buffers that are live at once."""


@dataclass(frozen=True)
class Ordering:
    """Sorts and scans. Lengths are in elements, and work in scalar operations."""

    longest_ranked: int = 64
    """Up to this length, comparing all pairs beats another level of the radix sort."""
    longest_merged: int = 16
    """Neighbouring buckets are ranked together up to this length."""
    least_candidates: int = 24
    """A selection collects at least this many new candidates between two sorts."""
    least_shared_sort: int = 1 << 16
    least_shared_row: int = 1 << 18
    """From this length on, threads share one row of a scan or a selection."""
    few_rows: int = 3
    work_of_key: int = 64
    work_of_step: int = 4


@dataclass(frozen=True)
class Prefetching:
    steps_ahead: int = 8
    steps_ahead_of_memory: int = 32
    """For a panel that is read once, and so comes from main memory."""
    least_bytes_ahead: int = 4 << 10
    """A stream from main memory needs about this much under way."""
    most_streams: int = 4
    """More sequential streams than this, in one thread, read memory no faster."""
    least_stream_bytes: int = 8 << 10
    """From this length on, the hardware's prefetcher keeps ahead of a sequential stream."""
    most_tiles: int = 32
    """If more tiles share a panel, one stall costs less than a prefetch on every step."""


@dataclass(frozen=True)
class NumpyCalls:
    """Thresholds of the `numpy` back end, in elements."""

    buffered_elements: int = 2048
    """With buffers this small, NumPy reads more rows in place instead of copying them."""
    long_row: int = 2048
    """NumPy copies the rows of a broadcast operand into a buffer unless they are this long."""
    few_points: int = 1024
    """Below this size, the overhead of a call outweighs its work."""
    many_points: int = 4096
    """From this size on, reordering axes or specialising a kernel on a flag pays off."""
    short_axis: int = 4
    short_row: int = 256
    least_product_rows: int = 1024
    """BLAS repacks the other matrix for each block, and this many rows amortise that."""
    least_run: int = 8
    """Each run ends in an addition to the totals, and this many rows amortise that."""
    longest_plain_sum: int = 4096
    """NumPy sums pairwise only along a contiguous axis. Other float32 sums drift beyond this."""
    small_matrix: int = 1 << 16
    """Below this size, `dot` is measurably cheaper to call than `matmul`."""


_WEIGHTS = dict.fromkeys(TRANSCENDENTAL, 24) | dict.fromkeys(("div", "sqrt"), 12)
"""The cost of a scalar function, in additions."""

_FLOAT16_FEATURES = frozenset(("f16c", "neon"))
FEATURES = tuple(sorted(_FLOAT16_FEATURES | {dot.feature for dot in DOTS}))


@dataclass(frozen=True)
class Target:
    """A machine's vector registers and data caches per core, with the tuning that follows."""

    bits: int = 128
    registers: int = 16
    l1_bytes: int = 32 << 10
    l2_bytes: int = 1 << 20
    features: tuple[str, ...] = ()
    """The extensions for narrow types that code may use, by LLVM's names."""

    line_bytes: int = field(default=64, init=False)
    last_cache_bytes: int = field(default=16 << 20, init=False)
    fusion: Fusion = field(default=Fusion(), init=False)
    tiling: Tiling = field(default=Tiling(), init=False)
    vectorizing: Vectorizing = field(default=Vectorizing(), init=False)
    reductions: Reductions = field(default=Reductions(), init=False)
    threading: Threading = field(default=Threading(), init=False)
    ordering: Ordering = field(default=Ordering(), init=False)
    prefetching: Prefetching = field(default=Prefetching(), init=False)
    numpy: NumpyCalls = field(default=NumpyCalls(), init=False)

    @property
    def has_fma(self) -> bool:
        """Only SSE lacks it. A wrong guess would cost speed alone, as LLVM then calls `fmaf`."""
        return self.bits > 128 or self.registers > 16

    @property
    def converts_float16(self) -> bool:
        return not _FLOAT16_FEATURES.isdisjoint(self.features)

    @property
    def decoding_cost(self) -> float:
        """An instruction beside the multiply-adds. At 512 bits no other port is left to take it."""
        return 1.0 if self.bits == 512 else 0.25

    def dots(self, bits: int) -> list[Dot]:
        """The dot instructions on registers of `bits`, from the fastest."""
        return [dot for dot in DOTS if dot.feature in self.features and bits in dot.intrinsics]

    def limited_to(self, machine: Machine) -> "Target":
        """Without the features that `machine` lacks. A schedule for them still runs, more slowly."""
        present = _features_of(machine)
        return replace(self, features=tuple(name for name in self.features if name in present))

    def lanes(self, element_bits: int) -> int:
        """Narrow elements get no more lanes than float32, with which they often mix."""
        return self.bits // max(element_bits, 32)

    def shuffles_stride(self, stride: int) -> bool:
        """Whether lanes this far apart are read faster by whole loads than by a gather."""
        is_near = type(stride) is int and abs(stride) <= self.vectorizing.longest_shuffled_stride
        return is_near and stride not in (0, 1)

    def register_lanes(self, op: loop.Loop) -> int:
        """How many lanes one register has for the widest data in `op`."""
        return max(self.lanes(element_bits(op)), 2)

    def work(self, op: Operation) -> int:
        """The cost of running `op` once, in scalar additions, near the hints."""
        return estimate(self.exact_work(op))

    def exact_work(self, op: Operation) -> int:
        return operation_count(op, _WEIGHTS)

    @property
    def l1_resident_bytes(self) -> int:
        """An operand of this size stays in L1 beside the other operands."""
        return self.l1_bytes // 2

    @property
    def l2_resident_bytes(self) -> int:
        """An operand of this size stays in L2 beside the other operands."""
        return self.l2_bytes // 2

    @property
    def panel_bytes(self) -> int:
        """A contraction's vector operand of this size stays in L2 while the other streams by."""
        return self.l2_bytes // 4

    @property
    def spilling_panel_bytes(self) -> int:
        """A larger panel is evicted from L2 between the tiles that share it."""
        return self.l2_bytes * 5 // 8

    @property
    def panel_depth(self) -> int:
        """A panel of this many rows stays in L2: 1200 for each MiB."""
        return 1200 * self.l2_bytes >> 20

    @property
    def prefetched_row_bytes(self) -> int:
        """The longest row that can be prefetched into L2 without evicting the current one."""
        return self.l2_bytes // 8

    @property
    def block_bytes(self) -> int:
        """The size of the block that fused kernels pass to each other through L2."""
        return self.l2_bytes * 3 // 16

    @property
    def block_points(self) -> int:
        """NumPy temporaries of this many elements stay in L2."""
        return self.l2_bytes // 16


@cache
def host_target() -> Target:
    return with_host_caches(target_of(host()))


def with_host_caches(target: Target) -> Target:
    """`target` with those of this machine's cache sizes that the system reports."""
    l1_bytes, l2_bytes = platform.cache_sizes()
    return replace(
        target, l1_bytes=l1_bytes or target.l1_bytes, l2_bytes=l2_bytes or target.l2_bytes
    )


@cache
def numpy_target() -> Target:
    """NumPy chooses its own vector instructions, so only the host's caches matter."""
    return with_host_caches(Target())


def target_of(machine: Machine) -> Target:
    """The vector registers of `machine`, with the default caches."""
    features = machine.features.split(",")
    # Only AMD has SSE4a. On Intel's processors, two multiply-adds are faster than `vdpbf16ps`.
    slow = () if "+sse4a" in features else ("avx512bf16",)
    used = tuple(name for name in _features_of(machine) if name not in slow)
    if "+avx512f" in features:
        return Target(512, 32, features=used)
    if "+avx2" in features:
        return Target(256, 16, features=used)
    return Target(128, 16 if machine.triple.startswith("x86") else 32, features=used)


def _features_of(machine: Machine) -> list[str]:
    baseline = "+sse2" if machine.triple.startswith("x86") else "+neon"
    present = {baseline, *machine.features.split(",")}
    return [name for name in FEATURES if f"+{name}" in present]
