"""MindSpore's module paths under the alias. Each script has a process of its own."""

import subprocess
import sys


def printed_by(folder, source):
    (folder / "script.py").write_text(source)
    command = [
        sys.executable,
        "-c",
        "from msir.tools.ms_run import main; exit(main())",
        "script.py",
    ]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.splitlines()


def test_deep_paths_give_the_names_of_their_packages(tmp_path):
    source = """
from mindspore.common.mutable import mutable
from mindspore.ops.function.grad.grad_func import value_and_grad
from mindspore.ops.operations.array_ops import Concat
from mindspore.ops.function.math_func import *
from mindspore.train.callback._callback import Callback
from mindspore.train.metrics.accuracy import Accuracy
from mindspore.train.model import ParallelMode
import mindspore.common.mutable, mindspore.run_check
import mindspore.multiprocessing
from mindspore.common.api import _pynative_executor
import mindspore.dataset.engine as de
import mindspore.dataset.transforms.c_transforms as C
import mindspore as ms, msir

assert ms.common.mutable is mutable is ms.mutable is msir.mutable
assert ms.ops.auto_generate.Concat is Concat is msir.ops.Concat and matmul is msir.ops.matmul
assert value_and_grad is msir.ops.value_and_grad and callable(ms.run_check)
assert (Callback, Accuracy, ParallelMode) == (msir.Callback, msir.Accuracy, msir.ParallelMode)
assert de.datasets.GeneratorDataset is msir.dataset.GeneratorDataset
assert C.TypeCast is ms.dataset.transforms.transforms.TypeCast is msir.dataset.transforms.TypeCast

def f(x):
    return ms.ops.function.math_func.square(x).astype(ms.int32)
print(ms.jit(f)(ms.Tensor(3.0)))
for line in ("import mindspore.ops.operations.nowhere", "from mindspore.ops.auto_generate import Z", "ms.ops.operations.array_ops.Conkat"):
    try:
        exec(line)
    except (ImportError, AttributeError) as error:
        print(error)
"""
    assert printed_by(tmp_path, source) == [
        "9",
        "msir does not offer the module 'mindspore.ops.operations.nowhere'",
        "cannot import name 'Z' from 'msir.ops.auto_generate' (unknown location)",
        "mindspore.ops.operations.array_ops does not offer 'Conkat'; the nearest name is 'Concat'",
    ]


def test_the_version_and_the_runtime_are_mindspores(tmp_path):
    source = """
import importlib.metadata, importlib.util
assert importlib.util.find_spec("mindspore")
import mindspore as ms, msir, sys
assert not {"msir.nn", "msir.ops", "msir.train"} & sys.modules.keys()
from mindspore.version import __version__
from mindspore.runtime import synchronize
assert importlib.util.find_spec("mindspore")
print(ms.__version__, __version__, importlib.metadata.version("mindspore"))
assert msir.__version__ == importlib.metadata.version("msir")
assert ms.runtime.synchronize is synchronize and not hasattr(msir.runtime, "synchronize")
ms.device_context.ascend.op_precision.precision_mode("force_fp32")
print(ms.get_context("ascend_config"), ms.device_context.ascend.is_available())
ms.run_check()
"""
    assert printed_by(tmp_path, source) == [
        "2.10.0 2.10.0 2.10.0",
        "{'precision_mode': 'force_fp32'} False",
        "msir follows MindSpore 2.10.0; its native back end works.",
    ]


def test_every_row_of_the_table_resolves(tmp_path):
    source = """
from importlib import import_module
from msir.tools.module_paths import BORROWED, RENAMED, SUBMODULES
views = [f"{package}.{name}" for package, names in SUBMODULES.items() for name in names]
for path in (*views, *RENAMED):
    import_module(path)
print([
    name for path, names in BORROWED.items() for name in names
    if not hasattr(import_module(path), name.rpartition(".")[2])
])
"""
    assert printed_by(tmp_path, source) == ["[]"]
