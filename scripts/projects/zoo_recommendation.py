"""Recommendation projects of mindspore-ai/models."""

from collections.abc import Callable

import numpy as np

from projects.records import write_mindrecords
from projects.workspace import Workspace, at_least, falling, figures, project

Columns = dict[str, np.ndarray]


def clicks(records: int, fields: int) -> tuple[np.ndarray, np.ndarray]:
    """Records of 1,000 impressions with 10 values in each field. The first field decides a click."""
    values = np.random.default_rng(records).integers(0, 10, (records, 1000, fields))
    ids = (values + 10 * np.arange(fields)).reshape(records, -1)
    return ids.astype(np.int32), (values[..., 0] < 4).astype(np.float32)


def criteo_columns(records: int) -> Columns:
    ids, labels = clicks(records, 39)
    return dict(feat_ids=ids, feat_vals=np.ones(ids.shape, np.float32), label=labels)


def write_criteo(work: Workspace, columns: Callable[[int], Columns], records: int) -> str:
    train, test = "train_input_part.mindrecord00", "test_input_part.mindrecord0"
    return write_mindrecords(work, {train: columns(records), test: columns(2)})


@project("models", "official/recommend/DeepFM")
def deepfm(work: Workspace) -> str:
    config = work.configure(
        "default_config.yaml",
        device_target="CPU",
        dataset_path=write_criteo(work, criteo_columns, 8),
        ckpt_path="out",
        batch_size=1000,
        data_vocab_size=400,
        data_emb_dim=8,
        deep_layer_args=[[32, 16, 16, 8], "relu"],
        learning_rate=0.005,
    )
    log = work.run("train.py", config_path=config)
    area = work.evaluate("AUC:", "eval.py", config_path=config, checkpoint_path=work.newest())
    return f"{falling(figures('loss is', log))}, {at_least('AUC', area, 0.9)}"


@project("models", "research/recommend/Fat-DeepFFM")
def fat_deepffm(work: Workspace) -> str:
    def columns(records: int) -> Columns:
        ids, labels = clicks(records, 26)
        return dict(cats_vals=ids, num_vals=labels.repeat(13, axis=1), label=labels)

    common = dict(device_target="CPU", dataset_path=write_criteo(work, columns, 1))
    log = work.run("train.py", **common)
    area = work.evaluate("AUC:", "eval.py", **common, ckpt_path=work.newest())
    return f"{falling(figures('loss is', log))}, {at_least('AUC', area, 0.9)}"


@project("models", "research/recommend/final")
def final(work: Workspace) -> str:
    common = dict(device_target="CPU", dataset_path=write_criteo(work, criteo_columns, 8))
    common |= dict(batch_size=1000, data_vocab_size=400, data_emb_dim=8)
    log = work.run("train.py", **common, ckpt_path="out", train_epochs=5, learning_rate=0.005)
    area = work.evaluate("AUC:", "eval.py", **common, checkpoint_path=work.newest())
    return f"{falling(figures('loss is', log))}, {at_least('AUC', area, 0.9)}"


@project("models", "research/recommend/dlrm")
def dlrm(work: Workspace) -> str:
    def columns(count: int) -> Columns:
        generator = np.random.default_rng(count)
        counts = generator.uniform(0, 10, (count, 13)).astype(np.float32)
        ids = generator.integers(0, 10, (count, 26), np.int32)
        return dict(feat_ids=ids, feat_vals=counts, label=(counts[:, :1] > 4).astype(np.float32))

    train, test = "train_input_part.mindrecord000", "test_input_part.mindrecord00"
    config = work.configure(
        "gpu_config.yaml",
        device_target="CPU",
        dataset_path=write_mindrecords(work, {train: columns(1280), test: columns(256)}),
        categorical_feature_sizes=[10] * 26,
        bottom_mlp_args=[32, 16],
        top_mlp_args=[32, 1],
        batch_size=64,
        test_batch_size=256,
        train_epochs=10,
        sparse=False,
    )
    log = work.run("train.py", config_path=config)
    accuracy = work.evaluate("ACC:", "eval.py", config_path=config, checkpoint_path=work.newest())
    return f"{falling(figures('loss is', log))}, {at_least('accuracy', accuracy, 0.8)}"
