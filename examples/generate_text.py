"""Continue a text with distilgpt2. The whole decoding loop is one compiled graph.

ms-run examples/generate_text.py [PROMPT] [--tokens N] [--weights FOLDER]
"""

import argparse

import gpt2
import mindspore as ms
from pretrained import fetch
from tokenizers import Tokenizer


def main():
    parser = argparse.ArgumentParser(description="Continue a text with distilgpt2.")
    parser.add_argument("prompt", nargs="?", default="The first compiler was written")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add, at most")
    parser.add_argument(
        "--weights",
        default=gpt2.WEIGHTS,
        help="a repository, or a folder with config.json, model.safetensors and tokenizer.json",
    )
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(fetch(options.weights, "tokenizer.json")).compile()
    prompt = ms.Tensor(tokenizer.encode(options.prompt).ids, ms.int64)
    tokens, length = gpt2.load(options.weights).generate(prompt, options.tokens)
    print(tokenizer.decode(tokens.tolist()[: int(length)]))


if __name__ == "__main__":
    main()
