"""Orders, dtypes and shapes were recorded from MindSpore 2.10 on the same files."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from msir import dataset as ds


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)


def picture(name, color=(9, 0, 0), mode="RGB", format="PNG"):
    put(name, b"")
    Image.new(mode, (3, 2), color).save(name, format)


def column(data, name):
    return [row[name].tolist() for row in data.create_dict_iterator(1, output_numpy=True)]


def layout(data):
    return list(zip(data.get_col_names(), data.output_types(), data.output_shapes()))


def idx(array):
    code = 8 if array.dtype == np.uint8 else 12
    return (
        bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">i4").tobytes() + array.tobytes()
    )


DIGITS = (np.arange(3 * 784) % 251).astype(np.uint8).reshape(3, 28, 28)


def mnist(prefix, labels, suffix="", pack=bytes):
    put(f"{prefix}-images-idx3-ubyte{suffix}", pack(idx(DIGITS[: len(labels)])))
    put(f"{prefix}-labels-idx1-ubyte{suffix}", pack(idx(np.uint8(labels))))


@pytest.mark.parametrize("kind", [ds.MnistDataset, ds.FashionMnistDataset, ds.KMnistDataset])
def test_mnist_plain_or_gzipped(kind):
    mnist("train", [0, 1, 2])
    mnist("t10k", [5, 6], ".gz", gzip.compress)
    assert layout(kind(".")) == [("image", "uint8", [28, 28, 1]), ("label", "uint32", [])]
    assert column(kind(".", shuffle=False), "label") == [5, 6, 0, 1, 2]
    assert column(kind(".", "test", shuffle=False), "image") == DIGITS[:2, ..., None].tolist()


def test_emnist_and_qmnist():
    mnist("emnist-digits-train", [4, 2])
    assert column(ds.EMnistDataset(".", "digits", shuffle=False), "label") == [4, 2]
    put("qmnist-train-images-idx3-ubyte", idx(DIGITS))
    put("qmnist-train-labels-idx2-int", idx(np.arange(24, dtype=">i4").reshape(3, 8)))
    assert column(ds.QMnistDataset(".", shuffle=False), "label") == [0, 8, 16]
    assert column(ds.QMnistDataset(".", "train", False, shuffle=False), "label")[0] == list(
        range(8)
    )


def test_cifar():
    planes = (np.arange(3072) % 251).astype(np.uint8).tobytes()
    put("10/data_batch_1.bin", b"\1" + planes)
    put("10/test_batch.bin", b"\3" + planes)
    put("100/train.bin", b"\1\x63" + planes)
    ten, hundred = ds.Cifar10Dataset("10", shuffle=False), ds.Cifar100Dataset("100", "train")
    assert layout(ten) == [("image", "uint8", [32, 32, 3]), ("label", "uint32", [])]
    assert column(ten, "label") == [1, 3]
    assert column(ten, "image")[0][0][:2] == [[0, 20, 40], [1, 21, 41]]
    assert (column(hundred, "coarse_label"), column(hundred, "fine_label")) == ([1], [99])


def test_image_folder():
    for red, name in enumerate(["B/z.jpg", "a/x.PNG", "b/10.png", "b/2.png", "top.png"]):
        picture(name, (red, 0, 0))
    for name in ".DS_Store", "a/.DS_Store", "b/Thumbs.db", "aempty/._x.png", ".ipynb_checkpoints/a":
        put(name, "clutter")
    data = ds.ImageFolderDataset(".", shuffle=False, decode=True)
    assert layout(data) == [("image", "uint8", [2, 3, 3]), ("label", "int32", [])]
    assert [image[0][0][0] for image in column(data, "image")] == [0, 1, 2, 3]
    assert column(data, "label") == [0, 1, 3, 3]
    assert data.batch(1).num_classes() == 4
    assert data.get_class_indexing() == {"B": 0, "a": 1, "aempty": 2, "b": 3}
    chosen = ds.ImageFolderDataset(
        ".", shuffle=False, extensions=[".png"], class_indexing={"a": 9, "B": 7}
    )
    assert (column(chosen, "label"), column(chosen, "image")) == (
        [9],
        [list(Path("a/x.PNG").read_bytes())],
    )
    assert column(ds.ImageFolderDataset(".", sampler=ds.PKSampler(2)), "label") == [
        0,
        0,
        1,
        1,
        3,
        3,
    ]
    assert column(
        ds.ImageFolderDataset(".", num_samples=1, decrypt=lambda path: b"ab"), "image"
    ) == [[97, 98]]


@pytest.mark.parametrize(
    ("mode", "color", "rgb"), [("L", 100, [100] * 3), ("CMYK", (0, 255, 255, 0), [255, 0, 0])]
)
def test_grey_and_cmyk_pictures_become_rgb(mode, color, rgb):
    picture("a/x.JPG", color, mode, "JPEG")
    (image,) = column(ds.ImageFolderDataset(".", decode=True, extensions=[".jpg"]), "image")
    np.testing.assert_allclose(image, np.tile(rgb, (2, 3, 1)), atol=2)


def test_manifest():
    picture("x.png")
    entries = [("TRAIN", ["dog"]), ("train", ["cat", "dog"]), ("eval", ["ant"])]
    lines = [
        {"source": "x.png", "usage": usage, "annotation": [{"name": name} for name in names]}
        for usage, names in entries
    ]
    put("m", "\n".join(map(json.dumps, lines)))
    assert column(ds.ManifestDataset("m", shuffle=False), "label") == [1, [0, 1]]
    assert column(ds.ManifestDataset("m", class_indexing={"cat": 5}), "label") == [5]


def test_classes_that_look_alike_are_reported(monkeypatch):
    warnings = []
    monkeypatch.setattr("msir.log.warning", warnings.append)
    labels = [{"name": name} for name in ("dog", " dog ", "Dog")]
    put("m", json.dumps({"source": "x.png", "usage": "train", "annotation": labels}))
    assert ds.ManifestDataset("m").get_class_indexing() == {"Dog": 0, "dog": 1}
    assert warnings == ["m: 'Dog' and 'dog' are two classes; is one misspelt?"]


def voc():
    box = "<bndbox><xmin>1</xmin><ymin>2.5</ymin><xmax>10</xmax><ymax>20</ymax></bndbox>"
    dog = f"<object><name>dog</name><difficult>1</difficult>{box}<part><name>head</name></part></object>"
    put(
        "Annotations/a.xml", f"<annotation>{dog}<object><name>cat</name>{box}</object></annotation>"
    )
    put("Annotations/b.xml", f"<annotation>{dog}</annotation>")
    for task in "Main", "Segmentation":
        put(f"ImageSets/{task}/train.txt", "\ufeffb\r\na\r\n\r\n")
    for stem in "ab":
        picture(f"JPEGImages/{stem}.jpg")
        picture(f"SegmentationClass/{stem}.png", (1, 2, 3))
    return ds.VOCDataset(".", "Detection", shuffle=False)


def test_voc():
    data = voc()
    flags = [(name, "uint32", [1, 1]) for name in ("label", "difficult", "truncate")]
    assert layout(data)[1:] == [("bbox", "float32", [1, 4]), *flags]
    assert column(data, "bbox")[0] == [[1, 2.5, 9, 17.5]]
    assert column(data, "label") == column(data, "difficult") == [[[1]], [[1], [0]]]
    assert column(ds.VOCDataset(".", "Detection", class_indexing={"cat": 5}), "label") == [[[5]]]
    masks = ds.VOCDataset(".", shuffle=False, decode=True, extra_metadata=True)
    assert len(next(iter(masks))) == 2
    assert column(masks, "target")[0][0][0] == [1, 2, 3]
    assert column(masks.rename("_meta-filename", "name"), "name") == ["b", "a"]


def coco(task="Detection"):
    box = {"bbox": [1, 2, 3, 4.5], "category_id": 4, "iscrowd": 0, "area": 9}
    common = box | {
        "keypoints": [1, 2, 3],
        "num_keypoints": 1,
        "caption": "hi",
        "segments_info": [box],
    }
    outlines = [(3, [[1, 2]]), (7, [[1, 2], [3, 4, 5, 6]]), (7, {"counts": [7, 8, 9]})]
    document = {
        "images": [{"id": number, "file_name": "x.jpg"} for number in (7, 3, 5)],
        "categories": [{"id": 4, "name": "dog", "isthing": 1}],
        "annotations": [common | {"image_id": at, "segmentation": s} for at, s in outlines],
    }
    picture("x.jpg")
    put("coco.json", json.dumps(document))
    return ds.CocoDataset(".", "coco.json", task, shuffle=False)


BOXES = {
    "bbox": np.float32([[1, 2, 3, 4.5]] * 2),
    "category_id": np.uint32([[4]] * 2),
    "iscrowd": np.uint32([[0]] * 2),
}


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("Detection", BOXES),
        ("Panoptic", BOXES | {"area": np.uint32([[9]] * 2)}),
        (
            "Stuff",
            {
                "segmentation": np.float32([[1, 2, -1, -1], [3, 4, 5, 6], [7, 8, 9, -1]]),
                "iscrowd": BOXES["iscrowd"],
            },
        ),
        (
            "Keypoint",
            {"keypoints": np.float32([[1, 2, 3]] * 2), "num_keypoints": np.uint32([[1]] * 2)},
        ),
        ("Captioning", {"captions": np.array([["hi"]] * 2)}),
    ],
)
def test_coco(task, expected):
    first, _ = coco(task).create_dict_iterator(1, output_numpy=True)
    assert list(first) == ["image", *expected]
    for name, array in expected.items():
        np.testing.assert_array_equal(first[name], array, strict=True)


def photos():
    put("a/x.jpg", b"")
    Image.fromarray(np.tile(DIGITS[0], (4, 4))).save("a/x.jpg")
    return ds.ImageFolderDataset(".")


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: b"x" * len(data)]
)
@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("train-images-idx3-ubyte", lambda: mnist("train", [1]) or ds.MnistDataset(".")),
        (
            "train-labels-idx1-ubyte.gz",
            lambda: mnist("train", [1], ".gz", gzip.compress) or ds.MnistDataset("."),
        ),
        ("test_batch.bin", lambda: put("test_batch.bin", bytes(3073)) or ds.Cifar10Dataset(".")),
        ("x.jpg", lambda: photos() and ds.ImageFolderDataset(".", decode=True)),
        ("x.jpg", lambda: photos().shuffle(2).map(ds.vision.Decode())),
        ("x.jpg", lambda: photos().map(ds.vision.Decode(to_pil=True))),
        ("a.xml", voc),
        ("coco.json", coco),
    ],
)
def test_an_empty_cut_or_foreign_file_is_named(name, make, damage):
    data = make()
    (path,) = Path().rglob(name)
    put(path, damage(path.read_bytes()))
    with pytest.raises(ValueError, match=re.escape(name)):
        list(data)
