"""Image classifiers of mindspore-ai/models.

They read folders of pictures, since MindSpore reads no CIFAR-10 file of fewer than 10,000.
"""

from projects.pictures import write_image_folder, write_mnist
from projects.workspace import Failure, Workspace, at_least, falling, figures, project

TOP_1 = "'top_1_accuracy':"
TRAIN, TEST = "data/train", "data/validation_preprocess"
CLASSES = 5
"""The fewest for which a top-5 accuracy can be computed."""

EVALUATE_MINDIR = """\
import mindspore as ms
import numpy as np
from src.dataset import create_dataset

ms.set_context(mode=ms.GRAPH_MODE)
net = ms.nn.GraphCell(ms.load("net.mindir"))
batches = create_dataset("data/test", 32).create_tuple_iterator()
print("accuracy", np.mean([net(x).asnumpy().argmax(1) == y.asnumpy() for x, y in batches]))
"""


def write_data(work: Workspace, count: int, classes: int = CLASSES) -> None:
    write_image_folder(work.folder / TRAIN, count, classes)
    write_image_folder(work.folder / TEST, 20, classes)


def outcome(losses: list[float], accuracy: float, bound: float = 0.6) -> str:
    return f"{falling(losses)}, {at_least('accuracy', accuracy, bound)}"


@project("models", "research/cv/lenet")
def lenet(work: Workspace) -> str:
    write_mnist(work.folder / "data/train", "train", 1280)
    write_mnist(work.folder / "data/test", "t10k", 320)
    common = dict(device_target="CPU", data_path="data")
    log = work.run("train.py", **common, ckpt_path="out", epoch_size=24)
    accuracy = work.evaluate("'Accuracy':", "eval.py", **common, ckpt_path=work.newest())
    work.run("export.py", **common, ckpt_file=work.newest(), file_name="net", file_format="MINDIR")
    (work.folder / "eval_mindir.py").write_text(EVALUATE_MINDIR, encoding="utf-8")
    if abs((exported := work.evaluate("accuracy", "eval_mindir.py")) - accuracy) > 1e-6:
        raise Failure(f"the accuracy is {accuracy}, but {exported} from the MindIR file")
    return f"{outcome(figures('loss is', log), accuracy, 0.9)}, also from MindIR"


@project("models", "official/cv/ResNet")
def resnet(work: Workspace) -> str:
    write_data(work, 200)
    config = work.configure(
        "config/resnet18_imagenet2012_config.yaml",
        device_target="CPU",
        output_dir="out",
        class_num=CLASSES,
        train_image_size=32,
        eval_image_size=32,
        batch_size=20,
        epoch_size=5,
        warmup_epochs=0,
        lr_max=0.08,
        # On a CPU it divides the gradients by this scale, but never multiplies the loss by it.
        loss_scale=1,
    )
    log = work.run("train.py", config_path=config, data_path=TRAIN)
    accuracy = work.evaluate(
        TOP_1, "eval.py", config_path=config, data_path=TEST, checkpoint_file_path=work.newest()
    )
    return outcome(figures("loss:", log), accuracy)


@project("models", "official/cv/MobileNet/mobilenetv2")
def mobilenetv2(work: Workspace) -> str:
    write_data(work, 200)
    config = work.configure(
        "default_config_cpu.yaml",
        dataset_path="data",
        num_classes=CLASSES,
        image_height=32,
        image_width=32,
        batch_size=20,
        epoch_size=10,
        lr_max=0.005,
        lr_end=0.0001,
        save_checkpoint_epochs=10,
    )
    log = work.run("train.py", config_path=config)
    accuracy = work.evaluate("'acc':", "eval.py", config_path=config, pretrain_ckpt=work.newest())
    return outcome(figures("avg loss:", log), accuracy)


@project("models", "research/cv/squeezenet")
def squeezenet(work: Workspace) -> str:
    write_data(work, 30, classes=2)
    config = work.configure(
        "squeezenet_imagenet_config.yaml",
        device_target="CPU",
        net_name="squeezenet",
        output_path="out",
        class_num=CLASSES,
        batch_size=5,
        epoch_size=10,
        # Its logits pass through a ReLU, and larger steps leave them at zero for good.
        lr_max=0.0005,
    )
    log = work.run("train.py", config_path=config, data_path=TRAIN)
    accuracy = work.evaluate(
        TOP_1, "eval.py", config_path=config, data_path=TEST, checkpoint_file_path=work.newest()
    )
    return outcome(figures("loss is", log), accuracy)


@project("models", "research/cv/tinydarknet")
def tinydarknet(work: Workspace) -> str:
    write_data(work, 200)
    config = work.configure(
        "config/imagenet_config.yaml",
        device_target="CPU",
        train_data_dir=TRAIN,
        val_data_dir=TEST,
        image_height=32,
        image_width=32,
        batch_size=20,
        epoch_size=10,
        lr_init=0.01,
    )
    log = work.run("train.py", config_path=config)
    accuracy = work.evaluate(TOP_1, "eval.py", config_path=config, checkpoint_path=work.newest())
    return outcome(figures("loss is", log), accuracy)


@project("models", "research/cv/googlenet")
def googlenet(work: Workspace) -> str:
    write_data(work, 200)
    config = work.configure(
        "imagenet_config.yaml",
        device_target="CPU",
        train_data_path=TRAIN,
        val_data_path=TEST,
        num_classes=CLASSES,
        image_height=32,
        image_width=32,
        batch_size=20,
        epoch_size=5,
        lr_init=0.005,
    )
    log = work.run("train.py", config_path=config)
    accuracy = work.evaluate(TOP_1, "eval.py", config_path=config, checkpoint_path=work.newest())
    return outcome(figures("loss is", log), accuracy)


@project("models", "official/cv/MobileNet/mobilenetv1")
def mobilenetv1(work: Workspace) -> str:
    write_data(work, 20, classes=2)
    config = work.configure(
        "default_config_imagenet.yaml",
        device_target="CPU",
        dataset_path="data",
        class_num=CLASSES,
        batch_size=5,
        epoch_size=6,
        lr_max=0.003,
    )
    log = work.run("train.py", config_path=config)
    accuracy = work.evaluate(TOP_1, "eval.py", config_path=config, checkpoint_path=work.newest())
    # Its pictures are always large, so it gets too few steps for BatchNorm's averages to settle.
    return f"{falling(figures('loss is', log))}, accuracy {accuracy:.4g}"


@project("models", "research/cv/res2net")
def res2net(work: Workspace) -> str:
    write_data(work, 200)
    config = work.configure(
        "config/res2net50_imagenet2012_config.yaml",
        device_target="CPU",
        output_path="out",
        class_num=CLASSES,
        train_image_size=32,
        eval_image_size=32,
        batch_size=20,
        epoch_size=5,
        lr_max=0.002,
        loss_scale=1,
    )
    log = work.run("train.py", config_path=config, data_path=TRAIN)
    accuracy = work.evaluate(
        TOP_1, "eval.py", config_path=config, data_path=TEST, checkpoint_file_path=work.newest()
    )
    return outcome(figures("loss is", log), accuracy)


@project("models", "official/cv/ShuffleNet/shufflenetv2")
def shufflenetv2(work: Workspace) -> str:
    write_data(work, 20, classes=2)
    common = dict(overwrite_config=True, num_classes=CLASSES)
    schedule = dict(train_batch_size=5, epoch_size=15, lr_init=0.003)
    log = work.run("train.py", **common, **schedule, dataset_path=TRAIN)
    common |= dict(platform="CPU", dataset_path=TEST, val_batch_size=10)
    loss = work.evaluate("'Loss':", "eval.py", **common, checkpoint=work.newest())
    return f"{falling(figures('loss is', log))}, validation loss {loss:.4g}"


@project("models", "official/cv/VGG/vgg16")
def vgg16(work: Workspace) -> str:
    write_data(work, 40, classes=2)
    config = work.configure(
        "imagenet2012_config.yaml",
        device_target="CPU",
        num_classes=CLASSES,
        image_size=[32, 32],
        batch_size=10,
        batch_norm=True,
        max_epoch=5,
        lr=0.002,
    )
    log = work.run("train.py", config_path=config, data_dir=TRAIN)
    percent = work.evaluate(
        r"top1_correct=\d+, tot=\d+,acc=",
        "eval.py",
        config_path=config,
        data_dir=TEST,
        pre_trained=work.newest(),
    )
    return f"{falling(figures('loss is', log))}, accuracy {percent / 100:.4g}"


@project("models", "research/cv/AutoSlim")
def autoslim(work: Workspace) -> str:
    write_image_folder(work.folder / "data/train", 8, 2)
    write_image_folder(work.folder / "data/val", 4, 2)
    common = dict(device_target="CPU", dataset_path="data", batch_size=4)
    schedule = dict(epoch_size=4, warmup_epochs=1, lr_max=0.002, save_checkpoint_interval=8)
    log = work.run("train.py", **common, **schedule)
    accuracy = work.evaluate("'acc':", "eval.py", **common, pretained_checkpoint_path=work.newest())
    # It evaluates on normalised pictures, but trains on raw ones.
    return f"{falling(figures('loss is', log))}, accuracy {accuracy:.4g}"
