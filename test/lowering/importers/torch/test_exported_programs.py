"""`.pt2` files, against what eager PyTorch gave. test/data/exported_programs.py wrote both."""

import json
import pickle
import zipfile

import numpy as np
import pytest
from harness import ROOT

import msir as ms
from msir.dialects.diagnostics import where_raised
from msir.dialects.text import to_text
from msir.lowering.importers.torch import archive
from msir.tools.ms_opt import main as ms_opt

FOLDER = ROOT / "test/data/exported_programs"


def load(name):
    return ms.torch.load(FOLDER / f"{name}.pt2", backend="numpy")


def calls(name):
    """The inputs and the outputs of each recorded call."""
    stored = np.load(FOLDER / f"{name.removesuffix('_decomposed')}.npz")
    numbers = sorted({key[0] for key in stored if key[0].isdigit()})
    return [
        [[stored[key] for key in stored if key.startswith(f"{n}/{side}")] for side in "xy"]
        for n in numbers
    ]


def assert_close(found, expected):
    found = found if isinstance(found, tuple) else [found]
    for y, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(y.asnumpy(), wanted, rtol=1e-4, atol=1e-5, strict=True)


def edited(tmp_path, name, edit):
    """A copy of a file, after `edit` has changed the dict of its entries."""
    with zipfile.ZipFile(FOLDER / f"{name}.pt2") as old:
        entries = {entry.partition("/")[2]: old.read(entry) for entry in old.namelist()}
    edit(entries)
    with zipfile.ZipFile(path := tmp_path / "model.pt2", "w") as new:
        for entry, data in entries.items():
            new.writestr(f"model/{entry}", data)
    return path


@pytest.mark.parametrize(
    "name", ["convolutional", "convolutional_decomposed", "training", "writing", "writing_decomposed", "branching", "halving"]
)  # fmt: skip
def test_calls_in_a_row_agree_with_pytorch(name):
    model = load(name)
    for inputs, outputs in calls(name):
        assert_close(model(*map(ms.Tensor, inputs)), outputs)


def test_inputs_and_outputs_keep_their_nesting():
    model = load("attending")
    for (ids, mask), outputs in calls("attending"):
        result = model(ids, scale=0.25, extras={"mask": mask})
        assert [*result] == ["logits", "states"] and result["states"][1] is None
        assert_close((result["logits"], result["states"][0]), outputs)
    assert len(model.explain().splitlines()) == 1
    with pytest.raises(ValueError, match="exported with 0.25 in 'scale', got 0.5"):
        model(ids, extras={"mask": mask}, scale=0.5)
    with pytest.raises(TypeError, match=r"'extras' must have the keys \['mask'\]"):
        model(ids, extras={}, scale=0.25)
    with pytest.raises(TypeError, match=r"takes the inputs \(ids, extras, scale\)"):
        model(ids)


def test_tied_weights_are_one_parameter_and_buffers_are_not_trained():
    assert sum(p.shape == (11, 8) for p in load("attending").get_parameters()) == 1
    trained = [p.name for p in load("convolutional").trainable_params()]
    assert trained == [
        f"{layer}.{part}" for layer in ("conv", "norm", "head") for part in ("weight", "bias")
    ]


@pytest.mark.parametrize("name", ["convolutional", "training"])
def test_gradients_agree_with_pytorch(name):
    model, stored = load(name), np.load(FOLDER / f"{name}.npz")
    weights, image = model.trainable_params(), ms.Tensor(calls(name)[-1][0][0])
    found = ms.grad(lambda x: model(x).square().sum(), None, weights)(image)
    assert_close(found, [stored[f"gradient/{p.name}"] for p in weights])


@pytest.mark.parametrize("name", ["writing", "writing_decomposed"])
def test_a_write_to_an_input_reaches_the_caller(name):
    load(name)(x := ms.Tensor([[1.0, -2, 3], [-4, 5, -6]]))
    assert x.tolist() == [[1, 0, 3], [0, 5, 0]]


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        (
            "convolutional",
            [(9, 2, 6, 6)],
            "axis 0 of the input 'image' is too large: .* must be 8 or less",
        ),
        ("convolutional", [(2, 2, 6, 7)], r"the input 'image' must be Float32\[\?, 2, 6, 6\]"),
        ("halving", [(6,), (12,)], "exported for inputs with .* % 3"),
        ("halving", [(4,), (10,)], "the input|exported for inputs with"),
    ],
)
def test_sizes_that_the_export_ruled_out_are_refused(name, shapes, message):
    with pytest.raises(ValueError, match=message):
        load(name)(*(np.ones(shape, np.float32) for shape in shapes))


def test_all_missing_operators_are_listed():
    listed = r"not supported: aten.special_airy_ai \(2 nodes\), aten.special_bessel_j0"
    with pytest.raises(NotImplementedError, match=listed):
        load("lacking")


def test_an_error_is_at_the_line_of_the_model():
    with pytest.raises(IndexError) as caught:
        load("attending")(np.array([[1, 11]]), extras={"mask": np.ones((1, 2), bool)}, scale=0.25)
    file, line, _ = where_raised(caught.value)[0]
    assert (ROOT / file).read_text().splitlines()[line - 1].strip() == "x = self.words(ids)"


def test_ir_has_symbols_locations_and_next_values():
    text = to_text(ms.torch.read_module(FOLDER / "convolutional.pt2")[0], locations=True)
    assert "tensor<?x2x6x6xf32" in text and 'loc("conv2d"' in text
    header = to_text(ms.torch.read_module(FOLDER / "writing.pt2")[0]).partition("{\n  %")[0]
    assert header.count('ge.weight = "total"') == 2


def test_ms_opt_runs_a_file(tmp_path):
    (inputs, outputs), x, y = calls("convolutional")[1], tmp_path / "x.npy", tmp_path / "y.npz"
    np.save(x, inputs[0])
    assert not ms_opt(
        [str(FOLDER / "convolutional.pt2"), "--run", "--input", str(x), "--output", str(y)]
    )
    np.testing.assert_allclose(*np.load(y).values(), outputs[0], rtol=1e-4, atol=1e-5)


class Marker:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_in_a_file_is_run(tmp_path):
    mark, config = tmp_path / "ran", "data/weights/model_weights_config.json"

    def with_samples(entries):
        entries["data/sample_inputs/model.pt"] = pickle.dumps(Marker(mark))

    def with_weight(entries):
        entries["data/weights/weight_0"] = pickle.dumps(Marker(mark))
        entries[config] = entries[config].replace(b'"use_pickle": false', b'"use_pickle": true', 1)

    def with_guard(entries):
        program = json.loads(entries["models/model.json"])
        program["guards_code"] = [f"open({str(mark)!r}, 'w') and L['image'].size()[0]"]
        entries["models/model.json"] = json.dumps(program)

    inputs, outputs = calls("convolutional")[0]
    for edit in (with_samples, with_guard):
        assert_close(
            ms.torch.load(edited(tmp_path, "convolutional", edit), backend="numpy")(*inputs),
            outputs,
        )
    with pytest.raises(NotImplementedError, match="the pickled object 'conv.weight'"):
        ms.torch.load(edited(tmp_path, "convolutional", with_weight))
    assert not mark.exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data/weights/weight_0": b"\0" * 8}, "the data of 'conv.weight' is cut short"),
        ({"data/weights/weight_1": None}, "it lacks data/weights/weight_1"),
        ({"models/model.json": b'{"graph_module": '}, "is not valid JSON"),
        ({"models/model.json": b"[]"}, "its program is malformed"),
        ({"models/model.json": None}, "a ZIP archive of other files"),
        (
            {"models/model.json": None, "data/aotinductor/m.so": b""},
            "machine code from AOTInductor",
        ),
        ({"data.pkl": b""}, "a checkpoint from torch.save"),
        ({"data.pkl": b"", "constants.pkl": b""}, "a TorchScript module"),
    ],
)
def test_a_damaged_or_foreign_archive_names_its_cause(tmp_path, changes, cause):
    def edit(entries):
        entries.update(changes)
        for entry in [entry for entry, data in changes.items() if data is None]:
            del entries[entry]

    with pytest.raises(ValueError, match=cause):
        ms.torch.load(edited(tmp_path, "convolutional", edit))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"),
        (lambda data: b"\x08\x07onnx", "of another format"),
        (lambda data: data[:80] + bytes(40) + data[120:], "is corrupt"),
    ],
)
def test_a_file_that_is_no_archive_names_its_cause(tmp_path, edit, cause):
    (path := tmp_path / "model.pt2").write_bytes(edit((FOLDER / "convolutional.pt2").read_bytes()))
    with pytest.raises(
        ValueError, match=f"model.pt2 is not an exported PyTorch program: .*{cause}"
    ):
        ms.torch.load(path)


def test_an_oversized_program_is_refused_before_it_is_read(monkeypatch):
    monkeypatch.setattr(archive, "LARGEST_JSON", 1000)
    with pytest.raises(ValueError, match="model.json has .* bytes, and the limit is 1,000"):
        load("convolutional")
