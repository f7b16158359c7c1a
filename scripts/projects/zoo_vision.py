"""Vision projects of mindspore-ai/models."""

from projects.pictures import write_mnist
from projects.workspace import Workspace, at_least, falling, figures, project


@project("models", "research/cv/lenet")
def lenet(work: Workspace) -> str:
    write_mnist(work.folder / "data/train", "train", 1280)
    write_mnist(work.folder / "data/test", "t10k", 320)
    common = dict(device_target="CPU", data_path="data")
    log = work.run("train.py", **common, ckpt_path="out", epoch_size=24)
    accuracy = work.evaluate("'Accuracy':", "eval.py", **common, ckpt_path=work.newest())
    return f"{falling(figures('loss is', log))}, {at_least('accuracy', accuracy, 0.9)}"
