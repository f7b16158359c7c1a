"""A damaged checkpoint loads or is refused by name. With a checksum it never loads wrong values."""

import random
import tempfile
import traceback
from pathlib import Path

import numpy as np

import msir as ms
from fuzz import Fault, origin

DTYPES = ("f2", "f4", "f8", "i1", "i4", "i8", "u1", "?")
VARINTS = (
    b"\xff" * 9 + b"\x01",
    b"\xff\xff\xff\xff\x07",
    b"\x80" * 11,
    b"\0",
    b"-1",
    b"99999999999",
    b'""',
)


def damaged(data, draw):
    data = bytearray(data)
    for _ in range(draw.choice((1, 1, 2, 4))):
        at, other = draw.randrange(len(data) + 1), draw.randrange(len(data) + 1)
        match draw.randrange(6):
            case 0:
                del data[at:]
            case 1:
                data[at : at + 1] = draw.choice(VARINTS)
            case 2:
                data[at:at] = data[other : other + draw.randint(1, 60)]
            case 3:
                del data[at : at + draw.randint(1, 8)]
            case _:
                data[at : at + 1] = draw.choice((draw.randbytes(1), data[other : other + 1]))
    return bytes(data)


def contents(loaded):
    arrays = {name: np.asarray(value) for name, value in loaded.items()}
    return {name: (array.shape, array.dtype, array.tobytes()) for name, array in arrays.items()}


def check(seed):
    draw = random.Random(seed)
    numbers = np.random.default_rng(seed)
    arrays = {
        f"层{n}.weight": np.asarray(
            numbers.uniform(0, 9, [draw.randint(1, 3) for _ in range(draw.randint(0, 3))])
        ).astype(draw.choice(DTYPES))
        for n in range(draw.randint(1, 3))
    }
    options = draw.choice(({}, {}, {"crc_check": True}, {"format": "safetensors"}))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"weights.{options.get('format', 'ckpt')}"
        ms.save_checkpoint(
            [{"name": name, "data": ms.Tensor(array)} for name, array in arrays.items()],
            str(path),
            **options,
        )
        if contents(ms.load_checkpoint(str(path), **options)) != contents(arrays):
            raise Fault("a whole file reads back changed", f"{options} {arrays}")
        path.write_bytes(data := damaged(path.read_bytes(), draw))
        try:
            loaded = contents(ms.load_checkpoint(str(path), **options))
        except Exception as error:
            if not isinstance(error, ValueError) or path.name not in str(error):
                raise Fault(
                    origin(error), f"{options} {data!r}\n{traceback.format_exc(-2)}"
                ) from None
        else:
            if "crc_check" in options and loaded != contents(arrays):
                raise Fault("the checksum misses a change", repr(data))
