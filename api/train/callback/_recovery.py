"""Callbacks that save a run from an interruption."""

import json
import os
import signal
from pathlib import Path
from typing import Any, Self

from msir.nn import _checks
from msir.train.callback._base import Callback, RunContext
from msir.train.serialization import export, load_checkpoint, save_checkpoint

__all__ = ["BackupAndRestore", "OnRequestExit"]

Folder = str | os.PathLike[str]


class BackupAndRestore(Callback):
    """Saves `backup.ckpt` after every `save_freq` epochs, and starts from it if it is there."""

    def __init__(
        self, backup_dir: Folder, save_freq: str | int = "epoch", delete_checkpoint: bool = True
    ) -> None:
        self._period: Any = 1 if save_freq == "epoch" else save_freq
        _checks.sizes(save_freq=self._period)
        self.backup_file, self.delete_checkpoint = (
            Path(backup_dir, "backup.ckpt"),
            delete_checkpoint,
        )

    def on_train_begin(self, run_context: RunContext) -> None:
        if self.backup_file.exists():
            load_checkpoint(self.backup_file, run_context.original_args().train_network)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        progress = run_context.original_args()
        if progress.cur_epoch_num % self._period == 0:
            save_checkpoint(progress.train_network, self.backup_file)

    def on_train_end(self, run_context: RunContext) -> None:
        if self.delete_checkpoint:
            self.backup_file.unlink(missing_ok=True)


class OnRequestExit(Callback):
    """Stops after the present step and saves, once the signal `sig` arrives or the JSON in
    `config_file` has "GracefulExit": 1.
    """

    def __init__(
        self,
        save_ckpt: bool = True,
        save_mindir: bool = True,
        file_name: str = "Net",
        directory: Folder = "./",
        config_file: Folder | None = None,
        sig: int = signal.SIGTERM,
    ) -> None:
        self.save_ckpt, self.save_mindir, self.sig = save_ckpt, save_mindir, sig
        self._stem, self._config = Path(directory, "rank_0", file_name).resolve(), config_file
        self.exit = False

    def __enter__(self) -> Self:
        self.exit = False
        self._handler = signal.signal(self.sig, lambda *_: setattr(self, "exit", True))
        return self

    def __exit__(self, *error: object) -> None:
        signal.signal(self.sig, self._handler)

    def _is_asked_by_file(self) -> bool:
        if self._config is None:
            return False
        try:
            return bool(json.loads(Path(self._config).read_bytes()).get("GracefulExit") == 1)
        except (FileNotFoundError, ValueError):
            # The file may be absent or half written, and the next step reads it again.
            return False

    def step_end(self, run_context: RunContext) -> None:
        if not (self.exit or self._is_asked_by_file()):
            return
        progress = run_context.original_args()
        run_context.request_stop()
        name = f"{self._stem}_{progress.mode}"
        self._stem.parent.mkdir(parents=True, exist_ok=True)
        if self.save_ckpt:
            counts = {"epoch_num": progress.cur_epoch_num, "step_num": progress.cur_step_num}
            save_checkpoint(
                progress[f"{progress.mode}_network"], f"{name}.ckpt", append_dict=counts
            )
        if self.save_mindir:
            batch = progress[f"{progress.mode}_dataset_element"]
            inputs = batch if progress.loss_fn is None else batch[:1]
            export(progress.network, *inputs, file_name=name, file_format="MINDIR")
