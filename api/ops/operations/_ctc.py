"""Primitives for connectionist temporal classification."""

from typing import Any

from msir.ops import function as ops
from msir.ops.function._ctc import sparse_ctc_loss
from msir.ops.primitive import Primitive
from msir.runtime.tensor import Tensor

__all__ = ["CTCGreedyDecoder", "CTCLoss", "CTCLossV2"]


class CTCLoss(Primitive):
    """The loss of each sequence of logits, and its gradient. The blank is the last class."""

    def __init__(
        self,
        preprocess_collapse_repeated: bool = False,
        ctc_merge_repeated: bool = True,
        ignore_longer_outputs_than_inputs: bool = False,
    ) -> None:
        self.preprocess_collapse_repeated = preprocess_collapse_repeated
        self.ctc_merge_repeated = ctc_merge_repeated
        self.ignore_longer_outputs_than_inputs = ignore_longer_outputs_than_inputs

    def __call__(
        self, x: Tensor, labels_indices: Tensor, labels_values: Tensor, sequence_length: Tensor
    ) -> tuple[Tensor, Tensor]:
        return sparse_ctc_loss(
            x,
            labels_indices,
            labels_values,
            sequence_length,
            collapses=self.preprocess_collapse_repeated,
            merges=self.ctc_merge_repeated,
            allows_long_labels=self.ignore_longer_outputs_than_inputs,
        )


class CTCLossV2(Primitive):
    def __init__(
        self, blank: int = 0, reduction: str = "none", zero_infinity: bool = False
    ) -> None:
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity

    def __call__(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any
    ) -> tuple[Tensor, Tensor]:
        options = (self.blank, self.reduction, self.zero_infinity)
        return ops.ctc_loss(log_probs, targets, input_lengths, target_lengths, *options)


class CTCGreedyDecoder(Primitive):
    def __init__(self, merge_repeated: bool = True) -> None:
        self.merge_repeated = merge_repeated

    def __call__(self, inputs: Tensor, sequence_length: Tensor) -> tuple[Tensor, ...]:
        return ops.ctc_greedy_decoder(inputs, sequence_length, self.merge_repeated)
