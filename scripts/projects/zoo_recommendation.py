"""Recommendation projects of mindspore-ai/models."""

import pickle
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


@project("models", "official/recommend/Wide_and_Deep")
def wide_and_deep(work: Workspace) -> str:
    config = work.configure(
        "default_config.yaml",
        device_target="CPU",
        data_path=write_criteo(work, criteo_columns, 8),
        batch_size=1000,
        vocab_size=400,
        emb_dim=8,
        deep_layer_dim=[32, 16, 16, 8],
        epochs=8,
    )
    log = work.run("train.py", config_path=config)
    area = work.evaluate("auc:", "eval.py", config_path=config, ckpt_path=work.newest())
    return f"{falling(figures('wide_loss:', log))}, {at_least('AUC', area, 0.9)}"


@project("models", "research/recommend/Fat-DeepFFM")
def fat_deepffm(work: Workspace) -> str:
    def columns(records: int) -> Columns:
        ids, labels = clicks(records, 26)
        return dict(cats_vals=ids, num_vals=labels.repeat(13, axis=1), label=labels)

    common = dict(device_target="CPU", dataset_path=write_criteo(work, columns, 1))
    log = work.run("train.py", **common)
    area = work.evaluate("AUC:", "eval.py", **common, ckpt_path=work.newest())
    return f"loss {figures('loss is', log)[-1]:.3g}, AUC {area:.4g}"


@project("models", "research/recommend/ncf")
def ncf(work: Workspace) -> str:
    # The project insists on MovieLens's numbers of users and items. Its parser of ratings.csv
    # needs pandas 1 or 2, so this writes the cache that the parser would leave.
    users, items = np.arange(6040, dtype=np.int32), 3706
    generator = np.random.default_rng(0)
    liked = np.array([generator.permutation(50)[:4] for _ in users], np.int32)
    cache = dict(
        train_user_id=users.repeat(3),
        train_item_id=liked[:, :3].ravel(),
        eval_user_id=users,
        eval_item_id=liked[:, 3],
        user_map={user: user for user in range(len(users))},
        item_map={item: item for item in range(items)},
    )
    (work.folder / "data/ml-1m").mkdir(parents=True)
    (work.folder / "data/ml-1m/raw_data_cache_py3.pickle").write_bytes(pickle.dumps(cache, 4))
    common = dict(device_target="CPU", data_path="data", output_path="out")
    log = work.run("train.py", **common, train_epochs=4, batch_size=2048)
    # The evaluation draws its negative items without a seed, so its figure varies a little.
    hits = work.evaluate(
        "HR =", "eval.py", **common, checkpoint_file_path=work.newest(), tolerance=0.01
    )
    return f"{falling(figures('loss is', log))}, {at_least('hit rate', hits, 0.9)}"


@project("models", "research/recommend/IntTower")
def inttower(work: Workspace) -> str:
    generator = np.random.default_rng(0)
    users, movies = generator.integers(0, 20, (2, 200))
    ratings = np.where(movies % 2, 5, 1)
    table = np.column_stack([users, movies, ratings, range(200), users % 2, users % 7, users % 5])
    header = "user_id,movie_id,rating,timestamp,gender,age,occupation"
    (work.folder / "data").mkdir(exist_ok=True)
    np.savetxt(work.folder / "data/movielens.txt", table, "%d", ",", header=header, comments="")
    log = work.run("train.py")
    work.newest()
    area = work.evaluate("test_auc=", "eval.py")
    return f"{falling(figures('train_loss=', log))}, AUC {area:.4g}"


@project("models", "research/recommend/mmoe")
def mmoe(work: Workspace) -> str:
    def columns(count: int) -> Columns:
        data = np.random.default_rng(count).standard_normal((count, 16), np.float32)
        income, married = np.eye(2, dtype=np.float32)[(data.T[:2] > 0).astype(int)]
        return dict(data=data, income_labels=income, married_labels=married)

    files = {"train.mindrecord": columns(512), "eval.mindrecord": columns(128)}
    common = dict(config_path="default_config_cpu.yaml", num_features=16)
    common |= dict(data_path=write_mindrecords(work, files))
    log = work.run("train.py", **common, epoch_size=8, learning_rate=0.02)
    area = work.evaluate("income_auc=", "eval.py", **common, ckpt_file=work.newest("**/MMoE*.ckpt"))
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
