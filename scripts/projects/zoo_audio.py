"""Audio projects of mindspore-ai/models."""

import numpy as np

from projects.records import write_mindrecords
from projects.workspace import Workspace, at_least, falling, figures, project


@project("models", "research/audio/dscnn")
def dscnn(work: Workspace) -> str:
    generator = np.random.default_rng(0)
    spectra = generator.standard_normal((12, 1, 20))
    for part, count in (("training", 480), ("validation", 48), ("testing", 96)):
        labels = np.arange(count) % 12
        frames = spectra[labels] + generator.standard_normal((count, 49, 20))
        np.save(work.folder / f"{part}_data.npy", frames.reshape(count, -1))
        np.save(work.folder / f"{part}_label.npy", labels)
    config = work.configure(
        "default_config.yaml",
        device_target="CPU",
        train_feat_dir=".",
        eval_feat_dir=".",
        model_size_info=[2, 32, 10, 4, 2, 1, 32, 3, 3, 2, 2],
        per_batch_size=16,
        max_epoch=5,
        ckpt_interval=30,
        momentum=0.9,
    )
    log = work.run("train.py", config_path=config)
    accuracy = work.evaluate("acc@1=", "eval.py", config_path=config, model_dir=work.newest())
    return f"{falling(figures('loss:', log))}, {at_least('accuracy in percent', accuracy, 80)}"


@project("models", "research/audio/fcn-4")
def fcn4(work: Workspace) -> str:
    def columns(count: int) -> dict[str, np.ndarray]:
        tags = (np.arange(count)[:, None] + np.arange(50)) % 2
        noise = np.random.default_rng(count).standard_normal((count, 1, 96, 1366), np.float32)
        return dict(
            feature=noise * (1 + tags[:, :1, None, None]).astype(np.float32),
            label=tags.astype(np.int32),
        )

    folder = write_mindrecords(
        work, {"train.mindrecord0": columns(2), "val.mindrecord0": columns(32)}
    )
    common = dict(device_target="CPU", data_dir=folder, checkpoint_path="out")
    # It reports the loss only after 181 steps, which would take many minutes.
    work.run("train.py", **common, batch_size=2, epoch_size=2)
    area = work.evaluate("AUC:", "eval.py", **common, model_name=work.newest().name)
    return f"AUC {area:.4g}"
