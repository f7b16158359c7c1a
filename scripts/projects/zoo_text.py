"""Text projects of mindspore-ai/models."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import yaml

from projects.records import write_mindrecords
from projects.workspace import Workspace, at_least, falling, figures, project

WORDS = {
    "pos": ["good", "great", "fine", "moving", "the", "film", "was"],
    "neg": ["bad", "dull", "poor", "boring", "the", "film", "was"],
}
VOCABULARY = sorted({*WORDS["pos"], *WORDS["neg"]})


def reviews(sentiment: str, count: int, length: int = 12) -> list[str]:
    words = np.random.default_rng(count).choice(WORDS[sentiment], (count, length))
    return [" ".join(row) for row in words]


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def word_vectors(size: int) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(0)
    return {word: generator.standard_normal(size, np.float32) for word in VOCABULARY}


def glove_lines(size: int) -> list[str]:
    return [" ".join([word, *map(str, vector)]) for word, vector in word_vectors(size).items()]


@project("models", "official/nlp/LSTM")
def lstm(work: Workspace) -> str:
    for part, count in (("train", 32), ("test", 16)):
        for sentiment in WORDS:
            for index, review in enumerate(reviews(sentiment, count, length=500)):
                write_lines(work.folder / f"aclImdb/{part}/{sentiment}/{index}.txt", [review])
    write_lines(work.folder / "glove.6B.8d.txt", [f"{len(VOCABULARY)} 8", *glove_lines(8)])
    common = dict(glove_path=".", preprocess_path="records", embed_size=8, num_hiddens=8)
    common |= dict(batch_size=16)
    log = work.run("train.py", **common, preprocess="true", num_epochs=16)
    accuracy = work.evaluate("'acc':", "eval.py", **common, ckpt_file=work.newest())
    return f"{falling(figures('loss is', log))}, {at_least('accuracy', accuracy, 0.8)}"


@project("models", "research/nlp/textcnn")
def textcnn(work: Workspace) -> str:
    for sentiment in WORDS:
        write_lines(work.folder / f"reviews/rt-polarity.{sentiment}", reviews(sentiment, 160))
    common = dict(config_path="mr_config_cpu.yaml", data_path="reviews", batch_size=16, word_len=12)
    log = work.run("train.py", **common, epoch_size=5)
    accuracy = work.evaluate("'acc':", "eval.py", **common, checkpoint_file_path=work.newest())
    return f"{falling(figures('loss is', log))}, {at_least('accuracy', accuracy, 0.9)}"


@project("models", "research/nlp/lstm_crf")
def lstm_crf(work: Workspace) -> str:
    tags = dict.fromkeys(VOCABULARY, "B-ADJP") | {"the": "B-NP", "film": "I-NP", "was": "O"}
    for part, count in (("train", 80), ("test", 20)):
        sentences = reviews("pos", count, length=5) + reviews("neg", count, length=5)
        rows = ["".join(f"{word} X {tags[word]}\n" for word in s.split()) for s in sentences]
        write_lines(work.folder / f"conll/{part}.txt", rows)
    write_lines(work.folder / "glove.6B.16d.txt", glove_lines(16))
    common = dict(data_CoNLL_path="conll", glove_path=".", embed_size=16, num_hiddens=32)
    common |= dict(ckpt_save_path="out", device_id=0)
    # The project numbers the tags in the order of a set.
    work.environment["PYTHONHASHSEED"] = "0"
    work.run("train.py", **common, build_data=True)
    log = work.run("train.py", **common, num_epochs=12)
    accuracy = work.evaluate("acc:", "eval.py", **common, ckpt_path=work.newest())
    return f"{falling(figures('loss is', log))}, accuracy {accuracy:.4g}%"


@project("models", "research/nlp/textrcnn")
def textrcnn(work: Workspace) -> str:
    for part, count in (("train", 32), ("test", 16)):
        for sentiment in WORDS:
            write_lines(work.folder / f"data/{part}/{sentiment}", reviews(sentiment, count))
    entries = [f"{word} ".encode() + vector.tobytes() for word, vector in word_vectors(300).items()]
    header = f"{len(entries)} 300\n".encode()
    (work.folder / "GoogleNews-vectors-negative300.bin").write_bytes(header + b"".join(entries))
    common = dict(device_target="GPU", emb_path=".", batch_size=16)
    log = work.run("train.py", **common, preprocess="true", num_epochs=4)
    accuracy = figures("'acc':", work.run("eval.py", **common, ckpt_path=work.newest()))[-1]
    return f"{falling(figures('loss is', log))}, {at_least('accuracy', accuracy, 0.8)}"


@project("models", "research/nlp/hypertext")
def hypertext(work: Workspace) -> str:
    for part, count in (("train", 200), ("dev", 8), ("test", 16)):
        rows = [f"{text}\t{label}" for label in WORDS for text in reviews(label, count)]
        write_lines(work.folder / f"news/{part}.txt", rows)
    common = dict(device="CPU", datasetdir="news", datasetType="tnews", batch_size=4)
    # It saves a checkpoint only after 100 steps.
    log = work.run("train.py", **common, num_epochs=1)
    accuracy = work.evaluate("acc:", "eval.py", **common, modelPath=work.newest())
    return f"{falling(figures('loss is', log))}, {at_least('accuracy', accuracy, 0.9)}"


@project("models", "research/nlp/atae_lstm")
def atae_lstm(work: Workspace) -> str:
    def columns(count: int) -> dict[str, np.ndarray]:
        generator = np.random.default_rng(count)
        polarity = np.arange(count) % 3
        return dict(
            content=(generator.integers(0, 4, (count, 10)) + 4 * polarity[:, None]).astype(
                np.int32
            ),
            sen_len=generator.integers(5, 11, count, np.int32),
            aspect=generator.integers(0, 5, count, np.int32),
            solution=np.eye(3, dtype=np.int32)[polarity],
        )

    folder = write_mindrecords(
        work, {"train.mindrecord": columns(100), "test.mindrecord": columns(25)}
    )
    np.savez(f"{folder}weight.npz", weight=np.random.default_rng(0).standard_normal((12, 16)))
    common = dict(
        device="CPU", data_url=folder, vocab_size=12, dim_word=16, dim_aspect=16, dim_hidden=16
    )
    log = work.run("train.py", **common, epoch=12, lr=0.1)
    checkpoint = work.newest("train/*.ckpt")
    accuracy = work.evaluate("accuracy:", "eval.py", **common, eval_ckpt=checkpoint)
    return f"{falling(figures('loss is', log))}, {at_least('accuracy', accuracy, 0.9)}"


@project("models", "official/nlp/Bert")
def bert(work: Workspace) -> str:
    def columns(count: int) -> dict[str, np.ndarray]:
        labels = np.arange(count)[:, None] % 2
        ids = np.random.default_rng(count).integers(0, 8, (count, 8)) + 8 * labels
        return dict(input_ids=ids, input_mask=ids * 0 + 1, segment_ids=ids * 0, label_ids=labels)

    folder = write_mindrecords(work, {"train": columns(256), "test": columns(32)})
    name = "task_classifier_cpu_config.yaml"
    settings = next(yaml.safe_load_all((work.folder / name).read_text()))
    sizes = dict(seq_length=8, vocab_size=16, hidden_size=32, intermediate_size=64)
    settings["bert_net_cfg"] |= dict(sizes, num_hidden_layers=2, num_attention_heads=2)
    settings["optimizer_cfg"]["AdamWeightDecay"]["learning_rate"] = 0.003
    config = work.configure(name, **settings)
    # It insists on a pretrained checkpoint. Weights that the checkpoint lacks stay random.
    (work.folder / "pretrain.py").write_text(
        "import mindspore as ms; ms.save_checkpoint(ms.nn.Dense(1, 1), 'pretrained.ckpt')"
    )
    work.run("pretrain.py")
    training = dict(
        train_data_file_path=f"{folder}train", load_pretrain_checkpoint_path=work.newest()
    )
    log = work.run(
        "run_classifier.py", config_path=config, do_train="true", epoch_num=6, **training
    )
    testing = dict(eval_data_file_path=f"{folder}test", load_finetune_checkpoint_path=work.newest())
    accuracy = work.evaluate(
        ", accuracy", "run_classifier.py", config_path=config, do_eval="true", **testing
    )
    return f"{falling(figures('outputs are', log))}, {at_least('accuracy', accuracy, 0.9)}"
