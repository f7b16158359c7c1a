"""Record optimizer_steps.json. It needs TensorFlow, whose raw operators GE's are modelled on."""

import inspect
import json
from pathlib import Path

import numpy as np
import tensorflow as tf

OPERATORS = {
    "ApplyMomentum": ("var accum", {"use_nesterov": True}),
    "ApplyKerasMomentum": ("var accum", {"use_nesterov": True}),
    "ApplyAdam": ("var m v", {"use_nesterov": True}),
    "ApplyAdamWithAmsgrad": ("var m v vhat", {}),
    "ApplyAdaMax": ("var m v", {}),
    "ApplyAdadelta": ("var accum accum_update", {}),
    "ApplyAdagrad": ("var accum", {"update_slots": False}),
    "ApplyAdagradV2": ("var accum", {"update_slots": False}),
    "ApplyAdagradDA": ("var gradient_accumulator gradient_squared_accumulator", {}),
    "ApplyRMSProp": ("var ms mom", {}),
    "ApplyCenteredRMSProp": ("var mg ms mom", {}),
    "ApplyFtrl": ("var accum linear", {}),
    "ApplyFtrlV2": ("var accum linear", {}),
    "ApplyProximalGradientDescent": ("var", {}),
    "ApplyProximalAdagrad": ("var accum", {}),
    "ApplyAddSign": ("var m", {}),
    "ApplyPowerSign": ("var m", {}),
}
SIGNED = ("var", "grad", "delta", "m", "mg", "mom", "linear", "gradient_accumulator")

rng, records = np.random.default_rng(0), []
for name, (state, option) in OPERATORS.items():
    function = getattr(tf.raw_ops, f"Resource{name}")
    parameters = inspect.signature(function).parameters.values()
    inputs = {}
    for port in (each.name for each in parameters if each.default is each.empty):
        if port in SIGNED:
            inputs[port] = rng.uniform(-1, 1, 3).round(2).tolist()
        elif port in state.split():
            inputs[port] = rng.uniform(1, 2, 3).round(2).tolist()
        else:
            inputs[port] = {"global_step": 2, "lr_power": -0.4}.get(
                port, round(rng.uniform(0.1, 0.6), 2)
            )
    for attrs in [{}, option][: 1 + bool(option)]:
        variables = {port: tf.Variable(inputs[port]) for port in state.split()}
        function(**inputs | {port: x.handle for port, x in variables.items()}, **attrs)
        after = {port: [float(str(n)) for n in x.numpy()] for port, x in variables.items()}
        records.append({"operator": name, "attrs": attrs, "inputs": inputs, "after": after})
lines = ",\n".join(map(json.dumps, records))
Path(__file__).with_suffix(".json").write_text(f"[\n{lines}\n]\n")
