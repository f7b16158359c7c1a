"""Check the pretrained examples against PyTorch: ms-run scripts/check_examples.py

It needs the `examples` extra, and downloads the weights. The expected values come from
PyTorch 2.13: timm's resnet18 on the same pixels, and Transformers' greedy `generate`.
"""

import sys
from pathlib import Path

import mindspore as ms
from PIL import Image
from sklearn.datasets import load_sample_image
from tokenizers import Tokenizer

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "examples"))

import chat  # noqa: E402
import classify_photo  # noqa: E402
import gpt2  # noqa: E402
import llama  # noqa: E402
import resnet  # noqa: E402
from pretrained import fetch  # noqa: E402

BEST_CLASSES = {"china.jpg": [442, 483, 698, 663, 437], "flower.jpg": [108, 599, 506, 985, 393]}
CONTINUATIONS = {
    (464, 717, 17050, 373, 3194): [
        287, 262, 1903, 8069, 82, 11, 290, 340, 373, 257, 845, 922, 17050, 13, 632, 373, 257, 845, 922, 17050,
        13, 632, 373, 257, 845, 922, 17050, 13, 632, 373, 257, 845, 922, 17050, 13, 632, 373, 257, 845, 922,
    ],
    (818, 257, 7404, 416, 262, 5417, 11, 612): [
        318, 257, 1402, 7404, 1444, 262, 509, 1000, 71, 11, 543, 318, 257, 1402, 7404, 1444, 262, 509, 1000, 71,
        13, 383, 7404, 318, 1444, 262, 509, 1000, 71, 13, 383, 7404, 318, 1444, 262, 509, 1000, 71, 13, 383,
    ],
}  # fmt: skip
ANSWERS = {
    "What is a compiler?": (
        "A compiler is a software tool that translates the code written in a programming language"
        " into machine code, which is the low-level instructions that the computer executes."
        " It is a step-by-step process"
    ),
    "Name one, please.": (
        "One of the most well-known and widely used compilers is the GNU Compiler Collection (GCC),"
        " which is a free and open-source compiler that provides a wide range of compilers for"
    ),
}


def comparisons():
    classify = ms.jit(resnet.load())
    for name, expected in BEST_CLASSES.items():
        pixels = classify_photo.prepared(Image.fromarray(load_sample_image(name)))
        logits = classify(ms.Tensor(pixels)).asnumpy()[0]
        yield f"ResNet-18 on {name}", (-logits).argsort()[:5].tolist(), expected
    net = gpt2.load()
    for prompt, expected in CONTINUATIONS.items():
        tokens, length = net.generate(ms.Tensor(prompt), len(expected))
        added = tokens.tolist()[len(prompt) : int(length)]
        yield f"distilgpt2 after {len(prompt)} tokens", added, expected
    tokenizer = Tokenizer.from_file(fetch(llama.WEIGHTS, "tokenizer.json")).compile()
    for precision in ("float32", "bfloat16"):
        conversation = chat.Chat(llama.load(precision=precision), tokenizer)
        for question, expected in ANSWERS.items():
            answer = "".join(conversation.answer(question, 40))
            yield f"SmolLM2 in {precision} on {question!r}", answer, expected


if __name__ == "__main__":
    failures = 0
    for title, found, expected in comparisons():
        print(f"{title}: {'as PyTorch' if found == expected else f'{found}, not {expected}'}")
        failures += found != expected
    sys.exit(failures)
