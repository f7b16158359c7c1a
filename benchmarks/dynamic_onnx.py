"""An ONNX file on msir, or on the `--variant` onnxruntime, openvino or shipped."""

import os
import sys
from pathlib import Path

import dynamic_workloads as d
import numpy as np


def session(path):
    """A function from the inputs, by name, to the first output."""
    threads = len(os.sched_getaffinity(0))
    if "onnxruntime" in sys.argv:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        loaded = onnxruntime.InferenceSession(path, options)
        return lambda inputs: loaded.run(None, inputs)[0]
    if "openvino" in sys.argv:
        # OpenVINO sends usage statistics unless it finds this variable.
        os.environ["CI"] = "true"
        import openvino

        config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        request = openvino.Core().compile_model(path, "CPU", config).create_infer_request()
        return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]
    if "shipped" in sys.argv:
        from msir.runtime.execution import load

        model = load(path.with_suffix(".json"))
        return lambda inputs: model([*inputs.values()])[0]
    import msir as ms

    net = ms.onnx.load(path)
    return lambda inputs: net(*map(ms.Tensor, inputs.values())).asnumpy()


def minilm_stream(draws):
    run = session(Path(os.environ["ONNX_MODELS"]) / "minilm.onnx")
    return [
        lambda group=group: np.stack([run(inputs).mean(1) for inputs in group])
        for group in d.requests(draws)
    ]
