"""The `dynamic` suite's PyTorch models.

They run through `torch.compile(dynamic=True)`, or with `--variant onnxruntime` or `--variant
openvino` on that runtime, after an export with dynamic axes.
"""

import sys

import dynamic_workloads as d
import torch
import torch._inductor.config
import torch.nn.functional as F
import with_torch as t
import workloads as w
from dynamic_onnx import session
from torch import nn


def runners(net, batches, dynamic_axes):
    torch.set_grad_enabled(False)
    if "compile" in sys.argv:
        torch._inductor.config.freezing = True
        compiled = torch.compile(net.eval(), dynamic=True)
        return d.after_the_first([lambda x=torch.as_tensor(x): compiled(x) for (x,) in batches])  # noqa: B008
    torch.onnx.export(
        net.eval(),
        (torch.as_tensor(batches[0][0]),),
        "model.onnx",
        input_names=["x"],
        dynamic_axes={"x": dynamic_axes},
        dynamo=False,
    )
    run = session("model.onnx")
    return d.after_the_first([lambda x=x: run({"x": x}) for (x,) in batches])


def encoder_any(draws):
    return runners(t.Encoder(draws, d.HEADS, d.DEPTH), d.sentences(draws), [0, 1])


def resnet_any(draws):
    layers = [*t.conv_norm(draws, 3, d.STAGES[0][0], 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    layers += [layer for stage in d.STAGES for layer in t.basic_block(draws, *stage)]
    return runners(t.classifier(draws, layers, d.STAGES[-1][1]), d.images(draws), [0, 2, 3])


def encoder_step_any(draws):
    net = t.Encoder(draws, d.HEADS, d.DEPTH)
    forward = torch.compile(lambda x, y: F.mse_loss(net(x), y), dynamic=True)
    optimizer = torch.optim.SGD(net.parameters(), w.LEARNING_RATE, fused=True)

    def step(x, y):
        optimizer.zero_grad()
        loss = forward(x, y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    pairs = [[*map(torch.as_tensor, pair)] for pair in d.sentence_pairs(draws)]
    return d.after_the_first([lambda pair=pair: step(*pair) for pair in pairs])
