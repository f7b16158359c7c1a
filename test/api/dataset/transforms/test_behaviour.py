"""Properties of transforms that a recorded value does not show, and their errors."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dataset.transforms import transform_table as table

import msir
from msir.dataset import text, transforms, vision
from msir.dataset._randomness import seeded
from msir.dataset.transforms import py_transforms
from msir.dataset.vision import c_transforms as c_vision
from msir.dataset.vision import py_transforms as py_vision

RGB = table.RGB


@pytest.fixture
def names(tmp_path):
    with seeded([0]):
        yield table.namespace(msir, tmp_path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("v.Decode()(b'')", "cannot decode 0 bytes"),
        ("v.Decode()(b'<html>404</html>')", "start with b'<html>"),
        ("v.Decode(True)(b'<html>404</html>')", "not an image"),
        ("v.Decode()(rgb)", "1-D uint8 array"),
        ("v.read_image(saved('vocab.txt'))", "vocab.txt: cannot decode"),
        ("v.Resize(4)(files['rgb.jpg'])", "need Decode first"),
        ("v.Resize(4)(rgb.astype(complex))", "dtype complex128"),
        ("v.Resize(0)", "size must be between 1"),
        ("v.Resize((1, 2, 3))", "size must be an int or 2 ints"),
        ("v.Resize(4.5)", "size must be an int"),
        ("v.Resize(4, Inter.ANTIALIAS)(rgb)", "ANTIALIAS on an array"),
        ("v.Resize(4, Inter.AREA)(pil)", "AREA on a PIL image"),
        ("v.Resize(4).device('Ascend')", "not on 'Ascend'"),
        ("v.Crop((9, 0), 4)(rgb)", "does not fit"),
        ("v.RandomCrop(12)(rgb)", "pad_if_needed=True"),
        ("v.RandomCrop(4)(rgb, ramp)", "one height and width"),
        ("v.PadToSize(12)(rgb)", "does not fit"),
        ("v.Pad(1, 256)", "fill_value must be between 0 and 255"),
        ("v.RandomHorizontalFlip(1.5)", "prob must be between 0 and 1"),
        ("v.RandomResizedCrop(4, (0.9, 0.1))", r"order \(min, max\)"),
        ("v.RandomColorAdjust(hue=0.6)", "hue must be between"),
        ("v.AdjustSaturation(2)(gray)", "expected an RGB image"),
        ("v.Equalize()(floats)", "needs a uint8 image"),
        ("v.Grayscale()(rgb)", "put ToPIL"),
        ("v.Normalize([0], [0])", "std must not contain 0"),
        ("v.CutOut(4)(rgb.T)", "is_hwc=True"),
        ("v.ResizeWithBBox(4)(rgb, boxes * 2)", "not inside an image"),
        ("v.MixUpBatch()(batch, np.arange(2))", "put OneHot and batch first"),
        ("v.MixUp(2, 1.0, False)", "is_single=False"),
        ("t.OneHot(3)(3)", "out of range for 3 classes"),
        ("t.OneHot(3)(1.0)", "integer labels"),
        ("t.Fill('a')(ids)", "does not fit a column"),
        ("t.Concatenate()(ids, wave[0])", "one dtype"),
        ("t.Compose([3])", "list of callables"),
        ("text.Lookup(vocab())('what')", "'what' is not in the vocabulary"),
        ("text.Vocab.from_list(['a', 'a'])", "more than once"),
        ("text.Vocab.from_file(saved('rgb.png'))", "rgb.png: 'utf-8' codec"),
        ("text.WhitespaceTokenizer()(words)", "needs one string"),
        ("text.ToNumber(ms.int32)('x')", "'x'"),
        ("audio.Spectrogram(center=False)(wave)", "more than the 60 samples"),
    ],
)
def test_errors(call, message, names):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        eval(call, names)


@pytest.mark.parametrize("to_pil", [False, True])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
@pytest.mark.parametrize("encode", [vision.encode_jpeg, vision.encode_png])
def test_a_truncated_file_is_an_error(encode, share, to_pil):
    data = encode(np.tile(RGB, (8, 8, 1)))
    with pytest.raises(ValueError, match="truncated"):
        vision.Decode(to_pil)(data[: int(len(data) * share)])


def test_written_files_are_read_by_pillow(tmp_path):
    smooth = table.INPUTS["ramp"]
    vision.write_png(tmp_path / "a.png", smooth)
    vision.write_jpeg(tmp_path / "a.jpg", smooth, 95)
    assert np.array_equal(table.Image.open(tmp_path / "a.png"), smooth)
    assert np.abs(table.Image.open(tmp_path / "a.jpg") - smooth.astype(int)).mean() < 2


@pytest.mark.parametrize("layout", vision.ImageBatchFormat)
def test_cutmix_mixes_labels_as_it_mixes_pixels(layout, names):
    shape = (4, 8, 10, 3) if layout == vision.ImageBatchFormat.NHWC else (4, 3, 8, 10)
    images = np.arange(4).reshape(4, 1, 1, 1) * np.ones(shape, np.uint8)
    kept = []
    for _ in range(50):
        mixed, labels = vision.CutMixBatch(layout)(images, np.eye(4, dtype=np.int32))
        shares = [np.bincount(image.ravel(), minlength=4) / image.size for image in mixed]
        np.testing.assert_allclose(labels, shares, atol=1e-6)
        kept += labels.diagonal().tolist()
    assert min(kept) < 0.5 < max(kept)


def test_randaugment_translates_by_a_share_of_the_size(names):
    # At the greatest magnitude the paper moves 150 of 331 pixels.
    line = np.full((1, 331, 3), 255, np.uint8)
    results = [vision.RandAugment(1, 30)(line)[0, :, 0].tolist() for _ in range(200)]
    assert [0] * 150 + [255] * 181 in results
    assert [255] * 181 + [0] * 150 in results


def test_threads_share_a_transform():
    steps = [vision.Decode(), vision.RandomResizedCrop(8), vision.RandAugment(), vision.ToTensor()]
    transform, data = transforms.Compose(steps), vision.encode_png(RGB)

    def mapped(row):
        with seeded([row]):
            return transform(data).tobytes()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(mapped, range(100)))
    assert results == list(map(mapped, range(100)))
    assert len(set(results)) > 90


def test_the_paths_of_mindspore_1():
    data, planes = vision.encode_png(RGB), RGB.transpose(2, 0, 1)
    steps = [py_vision.Decode(), py_vision.ToTensor(), py_vision.Normalize([0, 1, 2], [2] * 3)]
    expected = (planes / 255 - np.arange(3).reshape(3, 1, 1)) / 2
    np.testing.assert_allclose(py_transforms.Compose(steps)(data), expected, atol=1e-6)
    assert py_vision.Decode()(data).mode == "RGB"
    assert py_vision.Cutout(5)(planes).shape == planes.shape
    assert py_transforms.OneHotOp(2)(1).tolist() == [0.0, 1.0]
    assert np.array_equal(transforms.Compose([c_vision.Decode(), c_vision.HWC2CHW()])(data), planes)
    assert np.array_equal(c_vision.Decode(rgb=False)(data), RGB[..., ::-1])


@pytest.mark.parametrize("content", ["a\nb", "a\r\nb\r\n", "\ufeffa\nb\n\n\n", "a\rb\r"])
def test_a_vocabulary_as_editors_save_it(content, tmp_path):
    (tmp_path / "vocab.txt").write_bytes(content.encode())
    assert text.Vocab.from_file(tmp_path / "vocab.txt").vocab() == {"a": 0, "b": 1}


def test_without_the_image_libraries():
    program = """
import sys
sys.modules["cv2"] = sys.modules["PIL"] = None
import numpy as np
from msir.dataset import transforms, vision
steps = [vision.Rescale(2, 1), vision.Normalize([1], [2]), vision.HWC2CHW()]
print(transforms.Compose(steps)(np.ones((1, 2, 1))).tolist())
vision.Resize(2)(np.ones((1, 1)))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "[[[1.0, 1.0]]]\n"
    assert result.stderr.endswith("needs OpenCV: pip install 'msir[images]'\n")
