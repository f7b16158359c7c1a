"""Saving checkpoints during training."""

import itertools
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import Any

from msir.common._names import refuse_options
from msir.train.callback._base import Callback, Progress, RunContext, step_in_epoch
from msir.train.serialization import save_checkpoint

__all__ = ["CheckpointConfig", "ModelCheckpoint"]


@dataclass
class CheckpointConfig:
    """When to save: every so many steps, or else seconds. `keep_checkpoint_max` files are kept.

    `append_info` may hold "epoch_num", "step_num" and a dict, to save beside the weights.
    """

    save_checkpoint_steps: int | None = 1
    save_checkpoint_seconds: float | None = 0
    keep_checkpoint_max: int | None = 5
    keep_checkpoint_per_n_minutes: int | None = 0
    integrated_save: bool = True
    async_save: bool | str = False
    saved_network: Any = None
    append_info: Sequence[Any] | None = None
    enc_key: bytes | None = None
    enc_mode: str = "AES-GCM"
    exception_save: bool = False
    crc_check: bool = False
    remove_redundancy: bool = False
    format: str = "ckpt"

    def __post_init__(self) -> None:
        by_minutes = bool(self.keep_checkpoint_per_n_minutes and not self.keep_checkpoint_max)
        refuse_options(
            "CheckpointConfig", enc_key=self.enc_key, keep_checkpoint_per_n_minutes=by_minutes
        )
        if not (self.save_checkpoint_steps or self.save_checkpoint_seconds):
            raise ValueError(
                "one of save_checkpoint_steps and save_checkpoint_seconds must be above 0"
            )
        for item in self.append_info or ():
            if not isinstance(item, dict) and item not in ("epoch_num", "step_num"):
                raise ValueError(
                    f"append_info holds 'epoch_num', 'step_num' and dicts, got {item!r}"
                )


class ModelCheckpoint(Callback):
    """Saves `PREFIX-EPOCH_STEP.ckpt`, and again when training ends.

    If an earlier run has used the prefix, a number is added to it, so those files stay.
    """

    def __init__(
        self,
        prefix: str = "CKP",
        directory: str | Path | None = None,
        config: CheckpointConfig | None = None,
    ) -> None:
        if not isinstance(prefix, str) or "/" in prefix:
            raise ValueError(f"prefix must be a str without '/', got {prefix!r}")
        self._prefix, self._directory = prefix, Path(directory or ".").resolve()
        self._config = config or CheckpointConfig()
        self._kept: deque[Path] = deque()
        self._unsaved: Progress | None = None
        self._steps, self._saved_at = 0, time.monotonic()

    @property
    def latest_ckpt_file_name(self) -> str:
        return str(self._kept[-1]) if self._kept else ""

    def step_end(self, run_context: RunContext) -> None:
        self._unsaved, config = run_context.original_args(), self._config
        self._steps += 1
        if config.save_checkpoint_steps:
            is_due = self._steps >= config.save_checkpoint_steps
        else:
            is_due = time.monotonic() - self._saved_at >= (config.save_checkpoint_seconds or 0)
        if is_due:
            self._save()

    def end(self, run_context: RunContext) -> None:
        self._save()

    def __exit__(self, *error: object) -> None:
        if self._config.exception_save and any(error):
            self._save("_breakpoint")

    def _is_unused(self, prefix: str) -> bool:
        return not any(self._directory.glob(f"{escape(prefix)}-*.{self._config.format}"))

    def _save(self, ending: str = "") -> None:
        progress, config = self._unsaved, self._config
        if progress is None:
            return
        if not self._kept:
            numbered = (f"{self._prefix}_{number}" for number in itertools.count(1))
            self._prefix = next(filter(self._is_unused, itertools.chain([self._prefix], numbered)))
        counts = {"epoch_num": progress.cur_epoch_num, "step_num": progress.cur_step_num}
        extras: dict[str, Any] = {}
        for item in config.append_info or ():
            extras |= item if isinstance(item, dict) else {item: counts[item]}
        place = f"{progress.cur_epoch_num}_{step_in_epoch(progress)}"
        path = self._directory / f"{self._prefix}-{place}{ending}.{config.format}"
        network = progress.train_network if config.saved_network is None else config.saved_network
        save_checkpoint(
            network, path, append_dict=extras, crc_check=config.crc_check, format=config.format
        )
        self._kept = deque([*(kept for kept in self._kept if kept != path), path])
        while config.keep_checkpoint_max and len(self._kept) > config.keep_checkpoint_max:
            self._kept.popleft().unlink(missing_ok=True)
        self._unsaved, self._steps, self._saved_at = None, 0, time.monotonic()
