"""Tensor's declared methods, and the table of functions behind them."""

import inspect
import sys
from pathlib import Path

import pytest
from harness import shell

import msir as ms
import msir.ops
from msir.runtime.binding import implementations

RELEASED_PICKLE = Path(__file__).parent / "data/release_0_1_0.pickle"
CASTS = {"bool", "byte", "short", "int", "long", "half", "bfloat16", "float", "double"}
DECLARED = sorted(
    name
    for mixin in ms.Tensor.__mro__
    if mixin.__module__.startswith("msir.runtime.tensor.methods.")
    for name, member in vars(mixin).items()
    if not mixin.__module__.endswith(".device")
    if inspect.isfunction(member) and name not in CASTS
)


def parameters(function):
    """All but the first, which is the Tensor."""
    _, *others = inspect.signature(function).parameters.values()
    return [(other.name, other.kind, other.default) for other in others]


def test_each_function_in_the_table_is_declared_once():
    called_directly = [
        "__init__",
        "__getitem__",
        "__setitem__",
        "__pos__",
        "conformed",
        "data",
        "register_hook",
        "stopped",
        "write_undifferentiated",
        "Parameter.clone",
    ]
    assert sorted(implementations) == sorted(DECLARED + called_directly)


@pytest.mark.parametrize("name", DECLARED)
def test_a_method_has_its_functions_signature_and_passes_on_every_argument(name, monkeypatch):
    function, x = implementations[name], ms.Tensor(0)
    assert parameters(getattr(ms.Tensor, name)) == parameters(function)
    args, kwargs = [], {}
    for parameter, kind, _ in parameters(function):
        if kind in (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD):
            kwargs[parameter] = parameter
        else:
            args.append(parameter)
    monkeypatch.setitem(implementations, name, lambda *args, **kwargs: (args, kwargs))
    (receiver, *passed), named = getattr(x, name)(*args, **kwargs)
    assert receiver is x
    assert (passed, named) == (args, kwargs)


def test_keywords_have_synonyms():
    x = ms.Tensor([[1, 2], [3, 4]])
    assert x.sum(dim=0, keep_dims=True).tolist() == [[4, 6]]
    assert x.amax(dim=1, keepdim=True).tolist() == [[2], [4]]
    assert x.flip(axis=(0,)).tolist() == [[3, 4], [1, 2]]
    assert x.stride(axis=0) == 2
    with pytest.raises(TypeError, match="one argument under two names"):
        x.sum(axis=0, dim=0)


def test_an_unknown_name_suggests_the_nearest():
    for owner in (ms.Tensor, ms.Tensor(1), ms.Parameter(1)):
        with pytest.raises(AttributeError, match="the nearest name is 'unsqueeze'"):
            _ = owner.unsqueze


def test_a_program_can_add_and_replace_methods(monkeypatch):
    monkeypatch.setattr(ms.Tensor, "tripled", lambda x: x * 3, raising=False)
    monkeypatch.setattr(ms.Tensor, "sinc", lambda x: x + 1)

    def function(x):
        return x.tripled().sinc()

    assert function(ms.Parameter(2.0)).item() == 7
    assert ms.jit(function, backend="numpy")(ms.Tensor(2.0)).item() == 7


def printed_by(folder, source):
    (folder / "script.py").write_text(source)
    return shell(f"{sys.executable} script.py", folder).stdout.strip()


@pytest.mark.parametrize(
    "source",
    [
        "from msir.runtime.tensor import Tensor; x = Tensor([1.0, 4.0])",
        "from msir.runtime.functions.arithmetic import add; x = add([0.0, 3.0], 1)",
        pytest.param(
            "from msir.common.tensor import Tensor; x = Tensor([1.0, 4.0])", marks=pytest.mark.slow
        ),
        pytest.param(
            "import msir.nn; x = msir.nn.ReLU()(msir.Tensor([1.0, 4.0]))", marks=pytest.mark.slow
        ),
    ],
)
def test_a_tensor_has_its_methods_however_it_was_obtained(tmp_path, source):
    assert printed_by(tmp_path, f"{source}\nprint((x + x).cumprod(0).tolist())") == "[2.0, 16.0]"


def test_a_pickle_of_the_release_loads_in_a_fresh_process(tmp_path):
    source = f"""
import pickle
x, w = pickle.loads({RELEASED_PICKLE.read_bytes()!r})
print(x.sqrt().tolist(), (w + 1).tolist(), w.name, w.requires_grad, w.clone("ones").tolist())
"""
    assert printed_by(tmp_path, source) == "[1.0, 2.0] [10.0] w False [1.0]"


def test_importing_msir_does_not_import_xdsl(tmp_path):
    assert printed_by(tmp_path, "import sys, msir\nprint('xdsl' in sys.modules)") == "False"
