"""Saving checkpoints during training."""

import re
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msir.common._names import refuse_options
from msir.train.callback._base import Callback, Progress, RunContext, step_in_epoch
from msir.train.serialization import save_checkpoint

__all__ = ["CheckpointConfig", "ModelCheckpoint"]


@dataclass
class CheckpointConfig:
    """When to save: every so many steps, or else seconds. `keep_checkpoint_max` files are kept,
    and one if that is 0.

    `append_info` may hold "epoch_num", "step_num" and a dict, to save beside the weights. Under those
    two keys, the dict gives the numbers that counting starts from.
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
        if (self.keep_checkpoint_max or 0) < 0:
            raise ValueError(
                f"keep_checkpoint_max cannot be negative, got {self.keep_checkpoint_max}"
            )
        self.keep_checkpoint_max = self.keep_checkpoint_max or 1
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
        self._last_step = 0
        self._steps, self._saved_at = 0, time.monotonic()

    @property
    def latest_ckpt_file_name(self) -> str:
        return str(self._kept[-1]) if self._kept else ""

    def step_end(self, run_context: RunContext) -> None:
        progress = self._unsaved = run_context.original_args()
        config = self._config
        # A loop of the program's own may call this only once in many steps.
        step = progress.cur_step_num
        self._steps, self._last_step = self._steps + max(step - self._last_step, 1), step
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

    def _unused_prefix(self) -> str:
        """The prefix, numbered after those of all earlier runs, so the latest run sorts last."""
        pattern = re.compile(rf"{re.escape(self._prefix)}(?:_(\d+))?-.*\.(?:ckpt|safetensors)")
        names = (path.name for path in self._directory.glob("*"))
        numbers = [int(match[1] or 0) for match in map(pattern.fullmatch, names) if match]
        return f"{self._prefix}_{max(numbers) + 1}" if numbers else self._prefix

    def _save(self, ending: str = "") -> None:
        progress, config = self._unsaved, self._config
        if progress is None:
            return
        if not self._kept:
            self._prefix = self._unused_prefix()
        counts = {"epoch_num": progress.cur_epoch_num, "step_num": progress.cur_step_num}
        info = config.append_info or ()
        extras: dict[str, Any] = {name: 0 for name in counts if name in info}
        for item in info:
            extras |= item if isinstance(item, dict) else {}
        extras |= {name: extras[name] + count for name, count in counts.items() if name in extras}
        place = f"{progress.cur_epoch_num}_{step_in_epoch(progress)}"
        path = self._directory / f"{self._prefix}-{place}{ending}.{config.format}"
        network = progress.train_network if config.saved_network is None else config.saved_network
        save_checkpoint(
            network, path, append_dict=extras, crc_check=config.crc_check, format=config.format
        )
        self._kept = deque([*(kept for kept in self._kept if kept != path), path])
        while len(self._kept) > (config.keep_checkpoint_max or 1):
            self._kept.popleft().unlink(missing_ok=True)
        self._unsaved, self._steps, self._saved_at = None, 0, time.monotonic()
