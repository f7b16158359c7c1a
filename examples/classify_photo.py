"""Say what a photo shows, with ResNet-18.

ms-run examples/classify_photo.py [PHOTO] [--weights FOLDER] [--labels FOLDER]
"""

import argparse
import json
from pathlib import Path

import mindspore as ms
import numpy as np
import resnet
from mindspore import ops
from PIL import Image
from pretrained import fetch

SIDE, CROP_SHARE = 224, 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def sample_photo():
    from sklearn.datasets import load_sample_image

    return Image.fromarray(load_sample_image("china.jpg"))


def prepared(photo):
    """The middle of the photo as a normalised batch of one."""
    scale = int(SIDE / CROP_SHARE) / min(photo.size)
    width, height = (round(extent * scale) for extent in photo.size)
    pixels = np.asarray(photo.convert("RGB").resize((width, height), Image.Resampling.BICUBIC))
    top, left = (height - SIDE) // 2, (width - SIDE) // 2
    middle = pixels[top : top + SIDE, left : left + SIDE] / 255
    return ((middle - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype(np.float32)


def class_names(source, weights):
    """timm's files do not name the classes, and weights from a folder should need no network."""
    if source is None and Path(weights).is_dir():
        return {}
    config = fetch(source or "microsoft/resnet-50", "config.json")
    return json.loads(Path(config).read_bytes())["id2label"]


def main():
    parser = argparse.ArgumentParser(description="Say what a photo shows, with ResNet-18.")
    parser.add_argument("photo", nargs="?", help="by default, a sample from scikit-learn")
    parser.add_argument(
        "--weights", default=resnet.WEIGHTS, help="a repository or a folder with model.safetensors"
    )
    parser.add_argument(
        "--labels", help="a repository or a folder whose config.json names the classes in id2label"
    )
    options = parser.parse_args()
    names = class_names(options.labels, options.weights)
    net = resnet.load(options.weights)

    @ms.jit
    def best_five(images):
        return ops.topk(ops.softmax(net(images)[0]), 5)

    photo = Image.open(options.photo) if options.photo else sample_photo()
    chances, classes = best_five(ms.Tensor(prepared(photo)))
    for chance, number in zip(chances.tolist(), classes.tolist()):
        print(f"{chance:6.1%}  {number:3}  {names.get(str(number), '')}".rstrip())


if __name__ == "__main__":
    main()
