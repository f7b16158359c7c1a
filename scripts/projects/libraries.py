"""The training and validation scripts of mindcv and mindyolo."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from projects.pictures import write_image_folder
from projects.workspace import Workspace, at_least, falling, figures, project

COLOURS = [(230, 40, 40), (40, 230, 40), (40, 40, 230)]


def train_mindcv(
    work: Workspace, model: str, ema: bool = False, processes: int = 1, **options: object
) -> str:
    write_image_folder(work.folder / "data/train", 160, 5)
    write_image_folder(work.folder / "data/val", 40, 5)
    common = dict(model=model, data_dir="data", num_classes=5, image_resize=32, batch_size=16)
    common |= dict(num_parallel_workers=2, ema=ema)
    schedule = dict(epoch_size=8, decay_epochs=8, log_interval=1, keep_checkpoint_max=1)
    launch = ("-n", processes) if processes > 1 else ()
    log = work.run(*launch, "train.py", **common, **schedule, **options)
    checkpoint = work.newest(f"ckpt/{model}-*.ckpt")
    accuracy = work.evaluate(
        r"'Top_1_Accuracy': (?:np.float64\()?",
        "validate.py",
        **common,
        device_target="CPU",
        ckpt_path=checkpoint,
    )
    return f"{falling(figures('loss:', log))}, {at_least('accuracy', accuracy, 0.8)}"


@project("mindcv")
def mindcv(work: Workspace) -> str:
    return train_mindcv(work, "resnet18", opt="momentum", lr=0.003, val_while_train=True)


@project("mindcv")
def mindcv_distributed(work: Workspace) -> str:
    options = dict(opt="momentum", lr=0.006, val_while_train=True, distribute=True)
    return train_mindcv(work, "resnet18", processes=2, **options)


@project("mindcv")
def mindcv_recipe(work: Workspace) -> str:
    """The modern recipe: strong augmentation, AdamW, clipping, loss scaling and an EMA."""
    return train_mindcv(
        work,
        "mobilenet_v3_small_075",
        ema=True,
        ema_decay=0.5,
        opt="adamw",
        lr=0.002,
        auto_augment="randaug-m5-mstd0.5",
        re_prob=0.25,
        mixup=0.2,
        cutmix=1.0,
        label_smoothing=0.1,
        clip_grad=True,
        loss_scale=128,
        # A CPU has no data sink, so the wrapper that mindcv looks through in that mode is absent.
        dataset_sink_mode=False,
    )


def write_yolo_split(folder: Path, split: str, count: int, side: int = 64) -> None:
    """Pictures of one coloured rectangle each, with YOLO's label files and COCO's annotations."""
    random = np.random.default_rng(count)
    images, boxes = [], []
    for part in (f"images/{split}", f"labels/{split}", "annotations"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for index in range(1, count + 1):
        label = index % len(COLOURS)
        width, height = random.integers(side // 3, side * 2 // 3, 2).tolist()
        x, y = random.integers([side - width, side - height]).tolist()
        pixels = random.integers(90, 140, (side, side, 3), np.uint8)
        pixels[y : y + height, x : x + width] = COLOURS[label]
        Image.fromarray(pixels).save(folder / f"images/{split}/{index}.jpg")
        shares = np.array([x + width / 2, y + height / 2, width, height]) / side
        (folder / f"labels/{split}/{index}.txt").write_text(f"{label} {' '.join(map(str, shares))}")
        images.append(dict(id=index, file_name=f"{index}.jpg", width=side, height=side))
        box = dict(bbox=[x, y, width, height], area=width * height, iscrowd=0)
        boxes.append(dict(id=index, image_id=index, category_id=label, **box))
    names = "".join(f"./images/{split}/{image['file_name']}\n" for image in images)
    (folder / f"{split}.txt").write_text(names)
    categories = [dict(id=label, name=str(label)) for label in range(len(COLOURS))]
    annotations = dict(info={}, images=images, annotations=boxes, categories=categories)
    (folder / f"annotations/instances_{split}.json").write_text(json.dumps(annotations))


def train_mindyolo(work: Workspace, base: str, **network: object) -> str:
    write_yolo_split(work.folder / "shapes", "train2017", 128)
    write_yolo_split(work.folder / "shapes", "val2017", 16)
    data = dict(train_set="shapes/train2017.txt", val_set="shapes/val2017.txt")
    config = {
        "__BASE__": [str(work.folder / "configs" / base)],
        "data": data | dict(nc=len(COLOURS), names=["red", "green", "blue"]),
        "network": network,
        "optimizer": dict(min_warmup_step=10, warmup_epochs=1),
    }
    (work.folder / "small.yaml").write_text(json.dumps(config))
    common = dict(config="small.yaml", device_target="CPU", img_size=64, per_batch_size=8)
    # mindyolo reads past its list of learning rates if it logs the last step, so it must not.
    schedule = dict(epochs=20, log_interval=3, keep_checkpoint_max=1)
    log = work.run("train.py", **common, **schedule)
    weights = work.newest("runs/*/weights/EMA_*.ckpt")
    precision = work.evaluate(r"IoU=0.50 +\|.*\] =", "test.py", **common, weight=weights)
    return f"{falling(figures(r' loss:', log))}, {at_least('AP50', precision, 0.3)}"


@project("mindyolo")
def yolov8(work: Workspace) -> str:
    return train_mindyolo(work, "yolov8/yolov8n.yaml")


@project("mindyolo")
def yolov5(work: Workspace) -> str:
    # The loss is 0/0 for a scale at which no box matches an anchor, so these suit small pictures.
    anchors = [[side, side, side, 2 * side, 2 * side, side] for side in (10, 18, 30)]
    return train_mindyolo(work, "yolov5/yolov5n.yaml", anchors=anchors)
