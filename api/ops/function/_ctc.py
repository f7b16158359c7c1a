"""Connectionist temporal classification (Graves et al., 2006).

An alignment walks through 2L + 1 states: the L labels, with a blank before, between and after them.
"""

from math import inf
from typing import Any

from msir.common._custom import custom_vjp
from msir.dialects import dtypes as t
from msir.dialects import ge
from msir.dialects.symbolic import identical, minimum
from msir.ops.function._activation import log_softmax
from msir.ops.function._indexing import gather_elements
from msir.ops.function._loops import State, scan
from msir.ops.function._loss import _reduced
from msir.ops.function._scatter import tensor_scatter_elements
from msir.ops.function._shape import flip
from msir.runtime.functions import arithmetic as f
from msir.runtime.functions.creation import full, iota, zeros, zeros_like
from msir.runtime.functions.dynamic import coordinates
from msir.runtime.functions.promotion import as_tensor
from msir.runtime.functions.shape import concat, pad, stack
from msir.runtime.tensor import Tensor, control, is_constant
from msir.runtime.tensor.dispatch import apply
from msir.runtime.tensor.fusion import fused

__all__ = ["ctc_greedy_decoder", "ctc_loss"]


def _log_sum(*terms: Tensor) -> Tensor:
    largest = terms[0]
    for term in terms[1:]:
        largest = f.maximum(largest, term)
    shift = f.where(largest == -inf, 0, largest)
    return shift + f.log(sum(f.exp(term - shift) for term in terms))


def _shifted(x: Tensor, places: int, fill: Any) -> Tensor:
    return pad(x, [(0, 0), (places, 0)], fill)[:, :-places]


@fused
def _advanced(old: Tensor, emitted: Tensor, may_stay: Tensor, may_skip: Tensor) -> Tensor:
    """The log-probability of each state one time later."""
    stay, skip = f.where(may_stay, old, -inf), f.where(may_skip, _shifted(old, 2, -inf), -inf)
    return emitted + _log_sum(stay, _shifted(old, 1, -inf), skip)


class _Lattice:
    """The states of a batch, and the log-probability that each emits its class at each time."""

    def __init__(
        self,
        log_probs: Tensor,
        labels: Tensor,
        times: Tensor,
        counts: Tensor,
        blank: int,
        merges: bool,
    ) -> None:
        batch, width = labels.shape
        labels = f.where(iota(width) < counts[:, None], labels, blank)
        blanks = full((batch, width + 1), blank, t.I64)
        paired = stack([blanks[:, 1:], labels], -1).reshape(batch, 2 * width)
        self.classes = concat([paired, blanks[:, :1]], 1)
        self.states, self.last = iota(2 * width + 1), 2 * counts[:, None]
        self.log_probs, self.times, self.merges = log_probs, times, merges
        self.is_running = iota(log_probs.shape[0])[:, None, None] < times[:, None]
        self.index = self.classes.broadcast_to((log_probs.shape[0], *self.classes.shape))
        emitted = gather_elements(log_probs, 2, self.index).astype(t.F64)
        self.emitted = f.where(self.states <= self.last, emitted, -inf)

    def _walk(self, backwards: bool) -> tuple[Tensor, Tensor]:
        """The log-probability of reaching each state at each time, and at the final time."""

        def oriented(x: Tensor) -> Tensor:
            return flip(x, (-1,)) if backwards else x

        classes, is_label = oriented(self.classes), self.states % 2 == 1
        may_skip = is_label & (classes != _shifted(classes, 2, -1)) if self.merges else is_label
        may_stay = ~is_label | self.merges

        def step(emitted: Tensor, state: State) -> State:
            return (_advanced(state[0], emitted, may_stay, may_skip),)

        first = self.last if backwards else zeros_like(self.last)
        start = oriented(f.log((self.states == first).astype(t.F64)))
        history, (final,) = scan(step, oriented(self.emitted), (start,), self.times, backwards)
        return f.where(self.is_running, oriented(history), -inf), final

    def forward(self) -> tuple[Tensor, Tensor]:
        """The negative log-likelihood of each sequence, and the forward variables."""
        alpha, final = self._walk(backwards=False)
        ends = (f.where(self.states == self.last - back, final, -inf).amax(1) for back in (0, 1))
        return -_log_sum(*ends), alpha

    def gradient(self, loss: Tensor, alpha: Tensor) -> Tensor:
        """The gradient by the logits: the probability of each class, less its posterior.

        It is 0 for a sequence that has no alignment.
        """
        beta, _ = self._walk(backwards=True)
        is_aligned = loss[:, None] != inf
        posterior = f.exp(alpha + beta - self.emitted + loss[:, None])
        posterior = f.where(is_aligned & (alpha != -inf), posterior, 0).astype(self.log_probs.dtype)
        found = tensor_scatter_elements(f.exp(self.log_probs), self.index, -posterior, 2, "add")
        return f.where(self.is_running & is_aligned, found, 0)


def _lengths(name: str, given: Any, batch: int, most: int) -> Tensor:
    lengths = as_tensor(given)
    if not lengths.dtype.is_integer or lengths.size != batch:
        raise ValueError(f"{name} must be {batch} integers, got {lengths.dtype} of {lengths.shape}")
    lengths = lengths.reshape(batch).astype(t.I64)
    message = f"{name} must be from 0 to {{1}}, got {{0}}"
    control.check((lengths >= 0) & (lengths <= most), ValueError, message, lengths, most)
    return lengths


def _check_scores(scores: Tensor) -> None:
    if scores.ndim != 3 or not scores.dtype.is_float or identical(scores.size, 0):
        raise ValueError(
            f"CTC needs floats of shape (time, batch, classes), got {scores.dtype} of {scores.shape}"
        )


def _check_labels(labels: Tensor, is_used: Tensor, classes: int) -> None:
    if not labels.dtype.is_integer:
        raise TypeError(f"the labels must be integers, got {labels.dtype}")
    is_class = (labels >= 0) & (labels < classes)
    control.check(is_class | ~is_used, ValueError, "a label is not from 0 to {0}", classes - 1)


@custom_vjp
def _loss(log_probs: Tensor, labels: Tensor, times: Tensor, counts: Tensor, blank: int) -> State:
    return _Lattice(log_probs, labels, times, counts, blank, True).forward()


@_loss.defbwd
def _loss_gradient(
    log_probs: Tensor,
    labels: Tensor,
    times: Tensor,
    counts: Tensor,
    blank: int,
    results: State,
    gradients: State,
) -> Any:
    found = _Lattice(log_probs, labels, times, counts, blank, True).gradient(*results)
    return found * gradients[0][:, None].astype(found.dtype), None, None, None, None


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """The loss, and the forward variables. `targets` are padded rows, or all the labels in a vector.

    As in MindSpore and PyTorch, the gradient assumes that `log_probs` come from `log_softmax`.
    """
    _check_scores(log_probs)
    steps, batch, classes = log_probs.shape
    if not 0 <= blank < classes:
        raise ValueError(f"blank must be from 0 to {classes - 1}, got {blank}")
    if targets.ndim != 1 and targets.shape[:-1] != (batch,):
        raise ValueError(f"targets of shape {targets.shape} do not fit a batch of {batch}")
    times = _lengths("input_lengths", input_lengths, batch, steps)
    counts = _lengths("target_lengths", target_lengths, batch, targets.shape[-1])
    if targets.ndim == 1:
        message = "target_lengths must add up to {0}"
        control.check(counts.sum() == targets.size, ValueError, message, targets.size)
        # A longer target has no alignment, which the lattice finds as it never reaches the end.
        width = int(counts.amax()) if is_constant(counts) else minimum(targets.size, steps + 1)
        places = (counts.cumsum(0) - counts)[:, None] + iota(width)
        targets = targets[f.minimum(places, targets.size - 1)]
    _check_labels(targets, iota(targets.shape[1]) < counts[:, None], classes)
    loss, alpha = _loss(log_probs, targets.astype(t.I64), times, counts, blank)
    if zero_infinity:
        loss = f.where(loss == inf, 0, loss)
    if reduction == "mean":
        loss = loss / f.maximum(counts, 1)
    alpha = apply(ge.StopGradient, alpha).swapaxes(0, 1)
    return _reduced(loss, reduction).astype(log_probs.dtype), alpha.astype(log_probs.dtype)


@custom_vjp
def _loss_of_logits(
    logits: Tensor, labels: Tensor, times: Tensor, counts: Tensor, merges: bool
) -> State:
    blank = logits.shape[2] - 1
    wide = logits.astype(t.F32) if logits.dtype is not t.F64 else logits
    lattice = _Lattice(log_softmax(wide, 2), labels, times, counts, blank, merges)
    loss, alpha = lattice.forward()
    return loss.astype(logits.dtype), lattice.gradient(loss, alpha).astype(logits.dtype)


@_loss_of_logits.defbwd
def _loss_of_logits_gradient(*arguments: Any) -> Any:
    *_, (_, gradient), (d_loss, _) = arguments
    return gradient * d_loss[:, None], None, None, None, None


def sparse_ctc_loss(
    logits: Tensor,
    indices: Tensor,
    values: Tensor,
    sequence_length: Tensor,
    *,
    collapses: bool,
    merges: bool,
    allows_long_labels: bool,
) -> tuple[Tensor, Tensor]:
    """The loss and its gradient, where `values[i]` is the next label of the sequence `indices[i, 0]`.

    The last class is the blank, and blanks may pad the end of a sequence's labels.
    """
    _check_scores(logits)
    steps, batch, classes = logits.shape
    if values.ndim != 1 or indices.shape != (values.size, 2):
        raise ValueError(f"labels of shape {values.shape} do not fit indices of {indices.shape}")
    times = _lengths("sequence_length", sequence_length, batch, steps)
    _check_labels(values, as_tensor(True), classes)
    owners, values = indices[:, 0].astype(t.I64), values.astype(t.I64)
    is_known = (owners >= 0) & (owners < batch)
    control.check(is_known, ValueError, "a label belongs to none of the {0} sequences", batch)
    order = apply(ge.SortOrder, owners)
    owners, values = owners[order], values[order]
    previous = pad(values, [(1, 0)])[:-1]
    follows, is_label = owners == pad(owners, [(1, 0)], -1)[:-1], values != classes - 1
    is_late = is_label & follows & (previous == classes - 1)
    control.check(~is_late, ValueError, "a label follows the blank that ends its sequence")
    kept = (is_label & ~(follows & (values == previous)) if collapses else is_label).astype(t.I64)
    counts = apply(ge.TensorScatterAdd, zeros(batch, t.I64), owners[:, None], kept)
    if not allows_long_labels:
        message = "the sequences of lengths {0} are too short for {1} labels"
        control.check(counts <= times, ValueError, message, times, counts)
    width = int(counts.amax()) if is_constant(counts) else minimum(values.size, steps)
    places = kept.cumsum(0) - 1 - (counts.cumsum(0) - counts)[owners]
    # The last column takes the padding, and what no alignment could reach.
    places = f.where(kept == 1, f.minimum(places, width), width)
    table = zeros((batch, width + 1), t.I64)
    labels = apply(ge.TensorScatterUpdate, table, stack([owners, places], 1), values)[:, :width]
    loss, gradient = _loss_of_logits(logits, labels, times, counts, merges)
    return loss, apply(ge.StopGradient, gradient)


def ctc_greedy_decoder(
    inputs: Tensor, sequence_length: Tensor, merge_repeated: bool = True
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The likeliest class at each time, without the blanks, which are the last class.

    The results are a sparse matrix's indices, values and shape, and the negated sums of the scores.
    """
    _check_scores(inputs)
    steps, batch, classes = inputs.shape
    is_running = iota(steps) < _lengths("sequence_length", sequence_length, batch, steps)[:, None]
    best = inputs.argmax(2).T
    is_kept = is_running & (best != classes - 1)
    if merge_repeated:
        is_kept = is_kept & (best != _shifted(best, 1, -1))
    owners, times = coordinates(is_kept)
    counts = is_kept.astype(t.I64).cumsum(1)
    indices = stack([owners, counts[owners, times] - 1], 1)
    scores = -f.where(is_running, inputs.amax(2).T, 0).sum(1, keepdims=True)
    return indices, best[owners, times], as_tensor((batch, counts.amax()), t.I64), scores
