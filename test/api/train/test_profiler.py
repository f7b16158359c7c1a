import json

import pytest

import msir as ms
from msir import ops, profiler


def network(x, count):
    while count > 0:
        x = ops.matmul(x, x)
        count = count - 1
    return ops.cumsum(x, 0)


def events(path, category):
    return [
        event for event in json.loads(path.read_text())["traceEvents"] if event["cat"] == category
    ]


def from_line(found, text):
    return [event for event in found if any(text in line for line in event["args"]["source"])]


@pytest.mark.parametrize("name", ["native", "interp"])
def test_each_run_of_a_kernel_is_a_span_with_its_line(tmp_path, name, capsys):
    run, x = ms.jit(network, backend=name), ops.eye(2) * 2
    recorder = ms.Profiler(output_path=tmp_path)
    assert run(x, ms.Tensor(3)).tolist() == [[256, 0], [256, 256]]
    recorder.analyse()
    path = tmp_path / "profiler/trace_view.json"
    (call,), kernels = events(path, "graph"), events(path, "kernel")
    products = [k for k in kernels if "ops.matmul(x, x)" in "".join(k["args"]["source"][:1])]
    assert len([k for k in products if "loop.copy" not in k["name"]]) == 3
    assert from_line(kernels, "ops.cumsum(x, 0)")
    assert all(
        call["ts"] <= k["ts"] < k["ts"] + k["dur"] <= call["ts"] + call["dur"] for k in kernels
    )
    assert capsys.readouterr().out == ""
    assert run.explain() == "1: the first call"


def test_eager_operators_are_recorded_only_while_it_runs(tmp_path):
    x, recorder = ops.eye(2), ms.Profiler(output_path=tmp_path, start_profile=False)
    network(x, 1)
    recorder.start()
    network(x, 2)
    recorder.stop()
    network(x, 4)
    recorder.analyse()
    found = events(tmp_path / "profiler/trace_view.json", "operator")
    assert len([e for e in from_line(found, "ops.matmul(x, x)") if "MatMul" in e["name"]]) == 2
    assert json.loads(recorder.op_analyse("Cumsum"))["Cumsum"]["op_occurrences"] == 1


def test_a_schedule_writes_a_trace_for_each_cycle(tmp_path):
    plan = profiler.schedule(wait=1, warmup=1, active=2, repeat=2, skip_first=1)
    handler = profiler.tensorboard_trace_handler(tmp_path)
    with profiler.profile(schedule=plan, on_trace_ready=handler) as recorder:
        for step in range(12):
            profiler.mstx.mark(f'"{step}"')
            recorder.step()
    paths = sorted(tmp_path.glob("profiler/*"))
    marks = [[event["name"] for event in events(path, "mstx")] for path in paths]
    assert marks == [['"3"', '"4"'], ['"7"', '"8"']]


def test_two_profilers_cannot_record_at_once(tmp_path):
    with ms.Profiler(output_path=tmp_path), pytest.raises(RuntimeError, match="another profiler"):
        ms.Profiler(output_path=tmp_path)
