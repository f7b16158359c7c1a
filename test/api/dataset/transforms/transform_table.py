"""The table of calls in `calls/`, and the script that records what MindSpore gives for them.

A line is an expression over `namespace`. After ` => ` comes a NumPy expression for the expected
value, where MindSpore has a fault. After ` ~ ` comes the number of levels by which a pixel may
differ. For the calls in `random.txt`, the moments of many draws are recorded. With MindSpore
installed:

    python test/api/dataset/transforms/transform_table.py [FAMILY ...]
"""

import io
import json
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

HERE = Path(__file__).parent
FAMILIES = sorted(path.stem for path in (HERE / "calls").glob("*.txt"))
RECORDED_DRAWS = 4000


def _noise(*shape):
    """Values between 0 and 1, which no version of NumPy changes."""
    return (np.arange(1, np.prod(shape) + 1) ** 2 * 0.6180339887 % 1).reshape(shape)


def _picture(height, width):
    """Gradients that differ by channel, with noise on them."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return np.stack([x, y, 1 - x * y], -1) * 190, _noise(height, width, 3) * 65


RGB = sum(_picture(11, 14)).astype(np.uint8)
INPUTS = {
    "rgb": RGB,
    "gray": RGB[..., 1].copy(),
    "rgba": np.dstack([RGB, RGB[::-1, :, 0]]),
    "floats": RGB.astype(np.float32) / 255,
    "batch": np.stack([RGB, 255 - RGB[::-1]]),
    "ramp": _picture(40, 50)[0].astype(np.uint8),
    "pil": Image.fromarray(RGB),
    "boxes": np.array([[1, 2, 5, 4, 7], [7.5, 3, 6, 8, 9], [0, 0, 2, 2, 3]], np.float32),
    "corners": [[0, 0], [13, 0], [13, 10], [0, 10]],
    "moved": [[2, 1], [12, 0], [11, 9], [1, 8]],
    "ids": np.array([5, 3, 5, 1, 3, 5], np.int32),
    "words": np.array(["a", "rose", "is", "a"]),
    "sentence": "Unaffable [CLS]  Café,\t北京 ﬁne！ it's",
    "wave": (_noise(2, 60) - 0.5).astype(np.float32),
}


def _files():
    """Pictures in the forms in which people keep them. Encoders change, so these are recorded."""
    pil, exif = INPUTS["pil"], Image.Exif()
    exif[0x0112] = 6
    sources = {
        "progressive.jpg": (pil, {"progressive": True}),
        "cmyk.jpg": (Image.merge("CMYK", Image.fromarray(INPUTS["rgba"]).split()), {}),
        "rgba.png": (Image.fromarray(INPUTS["rgba"]), {}),
        "palette.png": (pil.quantize(16), {}),
        "deep.png": (Image.fromarray(INPUTS["gray"].astype(np.uint16) * 251), {}),
        **{f"rotated.{kind}": (pil, {"exif": exif}) for kind in ("jpg", "png")},
        **{f"gray.{kind}": (pil.convert("L"), {}) for kind in ("jpg", "png")},
        **{f"rgb.{kind}": (pil, {}) for kind in ("jpg", "png", "bmp", "tiff", "gif", "webp")},
    }
    files = {"vocab.txt": "b,1\nné,2\n\nc d,3\n".encode()}
    for name, (image, options) in sources.items():
        file = io.BytesIO()
        image.save(file, Image.registered_extensions()[Path(name).suffix], **options)
        files[name] = file.getvalue()
    return {name: np.frombuffer(data, np.uint8) for name, data in files.items()}


@cache
def _recorded_files():
    with np.load(HERE / "data" / "pictures.npz") as file:
        return dict(file)


def _outcomes(transform, image, draws):
    """The distinct results, apart from those in which a whole edge is black."""
    results = np.unique([transform(image) for _ in range(draws)], axis=0)
    edges = [results[:, 0], results[:, -1], results[:, :, 0], results[:, :, -1]]
    return results[np.all([edge.any((1, 2)) for edge in edges], 0)]


def namespace(ms, folder):
    """The names that calls use, where `ms` is MindSpore or msir."""
    dataset, files = ms.dataset, _recorded_files()

    def saved(name):
        files[name].tofile(folder / name)
        return str(folder / name)

    pieces = ["[UNK]", "[CLS]", "un", "##aff", "##a", "##able", "cafe", ",", "北", "fine", "it"]
    lines = [["c", "b", "a"], ["d", "b", "c"], ["c", "a", "e"]]
    return {name: value.copy() if hasattr(value, "copy") else value for name, value in INPUTS.items()} | {
        "np": np, "ms": ms, "v": dataset.vision, "t": dataset.transforms, "text": dataset.text,
        "audio": dataset.audio, "Inter": dataset.vision.Inter, "Border": dataset.vision.Border,
        "mel_options": {
            "n_fft": 32, "win_length": 32, "hop_length": 16, "f_min": 0.0, "f_max": 8000.0, "pad": 0,
            "n_mels": 4, "window": dataset.audio.WindowType.HANN, "power": 2.0, "normalized": False,
            "center": True, "pad_mode": dataset.audio.BorderType.REFLECT, "onesided": True,
            "norm": dataset.audio.NormType.NONE, "mel_scale": dataset.audio.MelType.HTK,
        },
        "outcomes": _outcomes, "files": files, "saved": saved,
        "vocab": lambda: dataset.text.Vocab.from_list(pieces),
        "corpus": lambda: dataset.NumpySlicesDataset({"text": lines}, shuffle=False),
        "in_order": lambda vocab: tuple(zip(*sorted(vocab.vocab().items()))),
    }  # fmt: skip


class Call(NamedTuple):
    expected: str
    tolerance: float


def calls(family):
    table = {}
    for line in (HERE / "calls" / f"{family}.txt").read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            rest, _, tolerance = line.partition(" ~ ")
            call, _, expected = rest.partition(" => ")
            table[call] = Call(expected, float(tolerance or 0))
    return table


def outputs(result):
    """The columns of a result, each with the mode that it has if it is a PIL image."""
    columns = result if isinstance(result, tuple) else (result,)
    return [(np.asarray(column), getattr(column, "mode", None)) for column in columns]


def features(result):
    """A few elements from all over a result, then their squares and products of pairs."""
    picks = []
    for column, _ in outputs(result):
        picks += column.ravel()[(_noise(12) * column.size).astype(int)].tolist()
    values = np.array(picks, float)
    return np.concatenate([values, values**2, values * np.roll(values, 1)])


def moments(call, names, draws):
    code = compile(call, call, "eval")
    samples = np.array([features(eval(code, names)) for _ in range(draws)])
    return samples.mean(0), samples.var(0)


@cache
def recorded(family):
    """The outputs of each call. Their bytes are stored as one array, which compresses well."""
    with np.load(HERE / "data" / f"{family}.npz") as file:
        index, data = json.loads(file["index"].item()), io.BytesIO(file["data"].tobytes())
    return {call: [(np.load(data), mode) for mode in modes] for call, modes in index.items()}


def _record(family, ms, folder):
    index, data = {}, io.BytesIO()
    for call in (call for call, line in calls(family).items() if not line.expected):
        names = namespace(ms, folder)
        result = moments(call, names, RECORDED_DRAWS) if family == "random" else eval(call, names)
        index[call] = [mode for _, mode in outputs(result)]
        for column, _ in outputs(result):
            np.save(data, column)
    np.savez_compressed(
        HERE / "data" / f"{family}.npz",
        index=json.dumps(index).encode(),
        data=np.frombuffer(data.getvalue(), np.uint8),
    )


if __name__ == "__main__":
    import mindspore
    import mindspore.dataset.audio

    if not (HERE / "data" / "pictures.npz").exists():
        np.savez_compressed(HERE / "data" / "pictures.npz", **_files())
    with tempfile.TemporaryDirectory() as folder:
        for family in sys.argv[1:] or FAMILIES:
            _record(family, mindspore, Path(folder))
