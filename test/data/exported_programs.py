"""Write exported_programs/: `.pt2` files, each beside what eager PyTorch gives for some calls.

python test/data/exported_programs.py    # with PyTorch 2.13.0
"""

import io
import zipfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

FOLDER = Path(__file__).with_suffix("")


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = (
            nn.Conv2d(2, 4, 3, padding=1),
            nn.BatchNorm2d(4),
            nn.Linear(4, 3),
        )

    def forward(self, image):
        features = F.max_pool2d(F.relu(self.norm(self.conv(image)), inplace=True), 2)
        return self.head(F.adaptive_avg_pool2d(features, 1).flatten(1))


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.qkv, self.norm = nn.Embedding(11, 8), nn.Linear(8, 24), nn.LayerNorm(8)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.words.weight

    def forward(self, ids, *, extras, scale):
        x = self.words(ids)
        q, k, v = (y.unflatten(2, (2, 4)).transpose(1, 2) for y in self.qkv(x).chunk(3, -1))
        mixed = F.scaled_dot_product_attention(q, k, v, extras["mask"][:, None, None], scale=scale)
        x = self.norm(x + mixed.transpose(1, 2).reshape(x.shape))
        return {"logits": self.head(F.gelu(x)), "states": (x[:, -1], None)}


class Writing(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2, 3))

    def forward(self, x):
        before, y = self.total.clone(), x * 2
        column, flat, copied = y[:, 1], y.view(-1), y.t().reshape(-1)
        y[0].add_(1)
        y.diagonal().zero_()
        column *= 3
        y.split(2, 1)[1].neg_()
        with torch.no_grad():
            self.total[1:] += y[:1]
        x.clamp_(min=0)
        return before, flat, copied, column


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 2, batch_first=True, bidirectional=True)

    def forward(self, x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * 2, (x,))
        return self.lstm(y)[0], x[x > 0]


class Halving(nn.Module):
    def forward(self, x, y):
        return (x if x.shape[0] % 3 else -x) + y.view(-1, 2).sum(1)


class Lacking(nn.Module):
    def forward(self, x):
        return torch.special.bessel_j0(x) + torch.special.airy_ai(x) * torch.special.airy_ai(-x)


def attending_inputs(batch, length):
    mask = torch.arange(length) < torch.arange(batch)[:, None] + 2
    return (torch.randint(11, (batch, length)),), {"extras": {"mask": mask}, "scale": 0.25}


def tensors(tree):
    if isinstance(tree, dict | list | tuple):
        return [
            x for item in (tree.values() if isinstance(tree, dict) else tree) for x in tensors(item)
        ]
    return [tree.detach().numpy().copy()] if torch.is_tensor(tree) else []


def save(name, program):
    """Compressed, and without the folders of this machine in its stack traces."""
    torch.export.save(program, written := io.BytesIO())
    with (
        zipfile.ZipFile(written) as old,
        zipfile.ZipFile(FOLDER / f"{name}.pt2", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for entry in old.namelist():
            data = old.read(entry)
            for folder in (Path(torch.__file__).parents[1], FOLDER.parents[2]) * entry.endswith(
                ".json"
            ):
                data = data.replace(bytes(folder.resolve()), b".")
            new.writestr(entry, data)


def record(name, model, calls, dynamic=None, decomposed=False):
    program = torch.export.export(model, *calls[0], dynamic_shapes=dynamic)
    save(name, program)
    if decomposed:
        save(f"{name}_decomposed", program.run_decompositions())
    arrays = {}
    for number, (args, kwargs) in enumerate(calls):
        arrays |= {f"{number}/x{at}": x for at, x in enumerate(tensors((args, kwargs)))}
        arrays |= {f"{number}/y{at}": y for at, y in enumerate(tensors(model(*args, **kwargs)))}
    if isinstance(model, Convolutional):
        model(*args).square().sum().backward()
        arrays |= {f"gradient/{name}": p.grad.numpy() for name, p in model.named_parameters()}
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)


def positional(*shapes):
    return [((torch.randn(shape),), {}) for shape in shapes]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(0)
    batch, length, half = Dim("batch", max=8), Dim("length"), Dim.DYNAMIC
    record("training", Convolutional(), positional((3, 2, 4, 4), (3, 2, 4, 4)))
    images = positional((2, 2, 6, 6), (5, 2, 6, 6), (1, 2, 6, 6))
    record("convolutional", Convolutional().eval(), images, [{0: batch}], decomposed=True)
    axes = {"ids": {0: batch, 1: length}, "extras": {"mask": {0: batch, 1: length}}, "scale": None}
    record("attending", Attending(), [attending_inputs(2, 5), attending_inputs(3, 4)], axes)
    record("writing", Writing(), positional((2, 3), (2, 3), (2, 3)), decomposed=True)
    record("branching", Branching(), [((torch.randn(1, 4, 3) + shift,), {}) for shift in (1, -1)])
    pairs = [((torch.randn(n), torch.randn(2 * n)), {}) for n in (4, 7)]
    record("halving", Halving(), pairs, [{0: half}, {0: half}])
    save("lacking", torch.export.export(Lacking(), (torch.ones(2),)))
