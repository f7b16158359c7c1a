"""Compare a Piper voice with ONNX Runtime. This needs onnxruntime and huggingface_hub."""

import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import msir as ms

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TOLERANCE = 2**-10
"""Of the peak. ONNX Runtime's own optimisation levels differ by 5e-5 on this voice."""


def main() -> bool:
    path = hf_hub_download("rhasspy/piper-voices", VOICE)
    net, session, errors = ms.onnx.load(path), onnxruntime.InferenceSession(path), []
    for count in (21, 3, 57):
        inputs = {
            "input": np.random.default_rng(count).integers(1, 100, (1, count)),
            "input_lengths": np.array([count]),
            # The first and the last scale are those of the noise.
            "scales": np.float32([0, 1, 0]),
        }
        found, (expected,) = net(**inputs).asnumpy(), session.run(None, inputs)
        is_as_long = found.shape == expected.shape
        errors.append(abs(found - expected).max() / abs(expected).max() if is_as_long else np.inf)
        print(f"{count} phonemes, {expected.size} samples: off by {errors[-1]:.1e} of the peak")
    return not np.max(errors) <= TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
