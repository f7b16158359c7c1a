"""Vision projects of mindspore-ai/models that detect, read or generate."""

import json
from pathlib import Path

import numpy as np

from projects.pictures import labelled_pictures, write_mnist, write_pictures
from projects.workspace import Failure, Workspace, at_least, falling, figures, project


@project("models", "research/cv/warpctc")
def warpctc(work: Workspace) -> str:
    # Each digit is a band of its own colour. The evaluation needs batches of 64.
    generator = np.random.default_rng(0)
    colours = generator.integers(0, 256, (10, 3), np.uint8)
    digits = np.array([generator.permutation(10)[:2] for _ in range(128)])
    pixels = colours[digits].repeat(4, axis=1)[:, None].repeat(64, axis=1)
    names = [f"{index}-{first}{second}.png" for index, (first, second) in enumerate(digits)]
    write_pictures(work.folder / "data", names, pixels)
    common = dict(device_target="CPU", captcha_width=8, max_captcha_digits=2, hidden_size=32)
    log = work.run("train.py", **common, train_data_dir="data", epoch_size=60, learning_rate=0.1)
    accuracy = work.evaluate(
        "'WarpCTCAccuracy':",
        "eval.py",
        **common,
        test_data_dir="data",
        checkpoint_path=work.newest(),
    )
    return f"{falling(figures('loss is', log))}, accuracy {accuracy:.4g}"


def write_coco_squares(root: Path, part: str, count: int) -> None:
    """Dark pictures with a bright square each, which is annotated as a person."""
    generator = np.random.default_rng(count)
    pixels = generator.integers(0, 60, (count, 96, 96, 3), np.uint8)
    images, boxes = [], []
    for index, (x, y) in enumerate(generator.integers(8, 24, (count, 2)).tolist()):
        pixels[index, y : y + 64, x : x + 64] += 180
        images.append(dict(id=index, file_name=f"{index}.jpg", width=96, height=96))
        box = dict(bbox=[x, y, 64, 64], area=64 * 64, category_id=1, iscrowd=0)
        boxes.append(dict(id=index + 1, image_id=index, **box))
    write_pictures(root / part, [image["file_name"] for image in images], pixels)
    categories = [dict(id=1, name="person")]
    (root / "annotations").mkdir(exist_ok=True)
    (root / f"annotations/instances_{part}.json").write_text(
        json.dumps(dict(info={}, images=images, annotations=boxes, categories=categories))
    )


@project("models", "official/cv/SSD")
def ssd(work: Workspace) -> str:
    write_coco_squares(work.folder / "data/coco_ori", "train2017", 8)
    write_coco_squares(work.folder / "data/coco_ori", "val2017", 4)
    config = work.configure(
        "config/ssd300_config.yaml",
        device_target="CPU",
        data_path=work.folder / "data",
        output_path="out",
        classes=["background", "person"],
        num_classes=2,
        batch_size=2,
        epoch_size=3,
        warmup_epochs=1,
        lr=0.002,
    )
    log = work.run("train.py", config_path=config)
    precision = work.evaluate(
        "mAP:", "eval.py", config_path=config, checkpoint_file_path=work.newest()
    )
    return f"{falling(figures('loss is', log))}, mAP {precision:.4g}"


@project("models", "official/cv/CycleGAN")
def cyclegan(work: Workspace) -> str:
    pixels, labels = labelled_pictures(8, 2, 40)
    names = [f"{index}.jpg" for index in range(4)]
    for part in ("train", "test"):
        write_pictures(work.folder / f"data/{part}A", names, pixels[labels == 0])
        write_pictures(work.folder / f"data/{part}B", names, pixels[labels == 1])
    common = dict(platform="CPU", dataroot="data", image_size=32, ngf=8, ndf=8, gl_num=2, dl_num=2)
    log = work.run("train.py", **common, max_epoch=10, lr=0.002, pool_size=4)
    generators = {f"{name}_ckpt": work.newest(f"**/{name}_10.ckpt") for name in ("G_A", "G_B")}
    work.run("eval.py", **common, **generators)
    fakes = list(work.folder.glob("outputs/predict/*/*_fake_?.jpg"))
    if len(fakes) != len(pixels):
        raise Failure(f"eval.py translated {len(fakes)} of {len(pixels)} pictures")
    return f"{falling(figures('G_loss:', log))}, {len(fakes)} pictures"


@project("models", "research/cv/FaceQualityAssessment")
def face_quality(work: Workspace) -> str:
    pixels, labels = labelled_pictures(8, 2, 96)
    names = [f"{index}.jpg" for index in range(len(pixels))]
    write_pictures(work.folder / "data", names, pixels)
    rows = []
    for name, label in zip(names, labels.tolist()):
        # Three angles of the head, then the eyes, the nose and the corners of the mouth.
        truth = list(map(str, [30 * label, -10, 5, 10, 30, 86, 30, 48, 50, 30, 70, 66, 70]))
        (work.folder / "data" / name).with_suffix(".txt").write_text(" ".join(truth))
        rows.append("\t".join([f"data/{name}", *truth]))
    (work.folder / "labels.txt").write_text("\n".join(rows))
    # The project's own rate is for batches of 256, and makes the loss of four pictures oscillate.
    schedule = dict(per_batch_size=4, max_epoch=8, lr=0.001, log_interval=1, ckpt_interval=16)
    log = work.run("train.py", device_target="CPU", train_label_file="labels.txt", **schedule)
    error = work.evaluate(
        "MAE of elur:",
        "eval.py",
        device_target="CPU",
        eval_dir="data",
        ckpt_dir=work.newest().parent,
    )
    return f"{falling(figures('loss:', log))}, error of the angles {error:.4g}"


@project("models", "research/cv/FaceRecognitionForTracking")
def face_tracking(work: Workspace) -> str:
    pixels, labels = labelled_pictures(32, 4, 64)
    for person in range(4):
        names = [f"person{person}_{index:04}.jpg" for index in range(8)]
        write_pictures(work.folder / f"data/{person}", names, pixels[labels == person])
    common = dict(config_path="reid_1p_config.yaml", device_target="CPU")
    schedule = dict(per_batch_size=8, max_epoch=8, lr=0.001, log_interval=1, ckpt_interval=32)
    log = work.run("train.py", **common, **schedule, data_dir="data", ckpt_path="out")
    # The similarity that 30% of the pairs of different people exceed, from float16 features.
    threshold = work.evaluate(
        r"---0.3: \S+@",
        "eval.py",
        **common,
        eval_dir="data",
        pretrained=work.newest(),
        tolerance=0.01,
    )
    return f"{falling(figures('loss:', log))}, threshold {threshold:.4g}"


@project("models", "research/cv/srcnn")
def srcnn(work: Workspace) -> str:
    pixels, _ = labelled_pictures(8, 4, 66)
    write_pictures(work.folder / "data", [f"{index}.png" for index in range(8)], pixels)
    work.environment["PYTHONPATH"] = "."
    work.run("src/create_dataset.py", src_folder="data", output_folder="records", stride=33)
    schedule = dict(batch_size=4, epoch_size=5, lr=0.001)
    log = work.run(
        "train.py", **schedule, device_target="GPU", data_path="records", output_path="out"
    )
    result = work.run(
        "eval.py", device_target="GPU", data_path="data", checkpoint_path=work.newest()
    )
    ratio = figures("'PSNR':", result)[-1]
    return f"{falling(figures('loss is', log))}, {at_least('PSNR', ratio, 18)}"


@project("models", "research/cv/gan")
def gan(work: Workspace) -> str:
    write_mnist(work.folder, "train", 128)
    write_mnist(work.folder, "t10k", 20)
    for path in list(work.folder.glob("*-ubyte")):
        path.rename(path.with_name(path.name.replace("-idx", ".idx")))
    work.run("train.py", data_path="./", n_epochs=2)
    result = work.run(
        "eval.py", data_path="./", ckpt_path=work.newest(), batch_size_v=10, cross_val=2
    )
    return f"log-likelihood {figures('test set =', result)[-1]:.4g}"
