"""The state that guards and the evaluator read from Cells and Parameters."""

import msir as ms
from msir import nn


def test_switching_between_training_and_evaluation_compiles_each_once():
    class Net(nn.Cell):
        def construct(self, x):
            return x * 2 if self.training else x

    net = nn.SequentialCell(Net())
    compiled = ms.jit(net, backend="numpy")
    found = [compiled(ms.Tensor(1.0)).item()]
    for mode in (True, False, True, False):
        net.set_train(mode)
        found.append(compiled(ms.Tensor(1.0)).item())
    assert found == [1, 2, 1, 2, 1]
    assert len(compiled.explain().splitlines()) == 2


def test_a_random_stream_first_used_in_a_graph_advances_between_calls():
    draw = ms.jit(lambda: ms.ops.rand(4, seed=918273), backend="numpy")
    assert draw().tolist() != draw().tolist()
