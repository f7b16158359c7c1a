import re
import runpy
import textwrap

import numpy as np
import pytest
from harness import assert_close, normal, shell

NET = """
import numpy as np
from mindspore import Tensor, nn, ops

W = np.arange(12, dtype=np.float32).reshape(3, 4) / 10

class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(4, 3, Tensor(W), 0.5)

    def construct(self, x, floor):
        y = self.dense(x)
        while y.sum() > floor:
            y = y - 1
        return ops.tanh(y)

def plain(x):
    return ops.exp(x) if x.sum() > 0 else -x
"""
ENTRY = "ms-opt net.py --entry Net --arg 'tensor<2x4xf32>' --arg 1"
X = np.abs(normal(2, 4)) * 3


def expected():
    y = X @ (np.arange(12, dtype=np.float32).reshape(3, 4) / 10).T + 0.5
    while y.sum() > 1:
        y = y - 1
    return np.tanh(y)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "net.py").write_text(NET)
    np.save(tmp_path / "x.npy", X)
    return tmp_path


@pytest.mark.slow
def test_stages_run_as_separate_commands(folder, backend):
    run = f"ms-opt --run --backend {backend} --weights w.safetensors --input x.npy --output y.npz"
    shell(f"{ENTRY} -p to-ge --save-weights w.safetensors | ms-opt -p to-loop | {run}", folder)
    assert_close(np.load(folder / "y.npz")["arr_0"], expected())


def test_a_python_input_runs_with_its_own_weights(folder):
    shell(f"{ENTRY} --run --input x.npy --output y.npz", folder)
    assert_close(np.load(folder / "y.npz")["arr_0"], expected())


def test_pyfront_text_runs_if_it_needs_only_operators(folder):
    shell(
        "ms-opt net.py --entry plain --arg 'tensor<2x4xf32>' | ms-opt --run --input x.npy --output y.npz",
        folder,
    )
    assert_close(np.load(folder / "y.npz")["arr_0"], np.exp(X))


def test_the_numpy_module_stands_alone(folder):
    shell(f"{ENTRY} -t numpy -o model.py --save-weights w.safetensors", folder)
    imports = set(re.findall(r"^\s*(?:import|from) (\w+)", (folder / "model.py").read_text(), re.M))
    assert imports <= {"__future__", "json", "math", "string", "numpy"}
    model = runpy.run_path(str(folder / "model.py"))
    weights = model["load_weights"](folder / "w.safetensors")
    assert_close(model["main"](X, *(weights[name] for name in model["WEIGHTS"])), [expected()])


def test_hand_written_ge_runs(tmp_path, backend):
    (tmp_path / "sample.mlir").write_text("""
        func.func @main(%arg0: tensor<4x6xf32>) -> tensor<4x3xf32> {
          %x = ge.Data(x = %arg0) {index = 0} : tensor<4x6xf32>
          %dim = ge.Const() {value = dense<1> : tensor<i32>} : tensor<i32>
          %a, %b = ge.Split(split_dim = %dim, x = %x) {num_split = 2} : tensor<4x3xf32>, tensor<4x3xf32>
          %sum = ge.AddN(x = [%a, %b]) {N = 2} : tensor<4x3xf32>
          %y = ge.SoftmaxV2(x = %sum) {axes = [-1]} : tensor<4x3xf32>
          func.return %y : tensor<4x3xf32>
        }""")
    np.save(tmp_path / "x.npy", x := normal(4, 6))
    shell(f"ms-opt sample.mlir --run --backend {backend} --input x.npy --output y.npz", tmp_path)
    weights = np.exp(x[:, :3] + x[:, 3:])
    assert_close(np.load(tmp_path / "y.npz")["arr_0"], weights / weights.sum(1, keepdims=True))


def test_ms_run_acts_as_python_does(tmp_path):
    (tmp_path / "sibling.py").write_text(
        "import mindspore.nn as nn, sys\nprint(__name__, nn.__name__, sys.argv[1:])"
    )
    (tmp_path / "main.py").write_text("import sibling\nraise SystemExit(3)")
    assert (
        shell("ms-run main.py --strict -m", tmp_path, status=3).stdout
        == "sibling msir.nn ['--strict', '-m']\n"
    )
    assert shell("ms-run --strict -m sibling -x", tmp_path).stdout == "__main__ msir.nn ['-x']\n"


def test_ms_run_dumps_each_stage(folder):
    (folder / "main.py").write_text(
        "import mindspore as ms, net\nms.jit(net.plain)(ms.Tensor([1.0]))"
    )
    shell("ms-run --dump-ir ir main.py", folder)
    (last,) = folder.glob("ir/*/*loop-plan-memory.mlir")
    assert "loop.exp" in shell(f"ms-opt '{last}'", folder).stdout


@pytest.mark.parametrize("decorator", ["@ms.jit", ""])
def test_a_mistake_is_shown_at_the_users_line(tmp_path, decorator):
    (tmp_path / "bad.py").write_text(
        f"import mindspore as ms\n{decorator}\ndef f(x):\n    return 1 + x @ x\nf(ms.ops.ones((2, 3)))\n"
    )
    assert shell("ms-run bad.py", tmp_path, status=1).stderr == textwrap.dedent("""\
        bad.py:4:16: error: ValueError: MatMul needs equal inner dimensions, got 3 and 2 from shapes (2, 3) and (2, 3)
            4 |     return 1 + x @ x
              |                ^
        bad.py:5:1: note: called from here
            5 | f(ms.ops.ones((2, 3)))
              | ^
        """)
