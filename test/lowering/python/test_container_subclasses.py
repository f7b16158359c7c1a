"""Containers that also have attributes, such as the outputs of transformers' models."""

from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass, fields

import pytest

import msir as ms


class Mirrored(OrderedDict):
    """Each field that is not None is an item too."""

    def __post_init__(self):
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None:
                self[field.name] = value

    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        super().__setattr__(key, value)


@dataclass
class Output(Mirrored):
    logits: object
    loss: object = None


class Tagged(list):
    def __init__(self, tag):
        self.tag = tag


def jit(function):
    return ms.jit(function, backend="numpy")


def test_a_graph_reads_one_by_key_and_by_attribute():
    def total(x):
        output = Output(x + 1)
        output["loss"] = x * 10
        return output["logits"] + output.loss

    assert jit(total)(ms.Tensor(2.0)).item() == 23


def test_a_graph_returns_a_new_one_with_its_items_and_attributes():
    def made(x):
        tagged = Tagged(x * 2)
        tagged.append(x + 1)
        return Output(x + 1), tagged, defaultdict(list, key=x), deque([x], 3)

    compiled = jit(made)
    for n, (output, tagged, table, window) in [(n, compiled(ms.Tensor(n))) for n in (1, 5)]:
        assert (type(output), list(output), output.loss) == (Output, ["logits"], None)
        assert output["logits"].item() == output.logits.item() == n + 1
        assert (tagged.tag.item(), [item.item() for item in tagged]) == (2 * n, [n + 1])
        assert (table["other"], window.maxlen) == ([], 3)


@pytest.mark.parametrize(
    "read", [lambda output: output["logits"] * 2, lambda output: output.logits * 2]
)
def test_each_argument_gives_its_own_values(read):
    compiled = jit(read)
    assert [compiled(Output(ms.Tensor(n))).item() for n in (1, 5)] == [2, 10]


def test_a_variable_branch_changes_an_item_and_its_attribute():
    def changed(x):
        output = Output(x)
        if x > 0:
            output["logits"] = x * 2
        return output["logits"] + output.logits

    compiled = jit(changed)
    assert [compiled(ms.Tensor(n)).item() for n in (-1, 1)] == [-2, 4]
