"""Chat with SmolLM2, which streams its answers as it decodes them.

ms-run examples/chat.py [QUESTION ...] [--precision int8] [--tokens N] [--weights FOLDER]
"""

import argparse
from itertools import islice

import llama
from pretrained import fetch
from tokenizers import Tokenizer

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"


class Chat:
    """A conversation in the ChatML format. Each turn reads only what the cache lacks."""

    def __init__(self, net, tokenizer):
        self.net, self.tokenizer = net, tokenizer
        self.begin, self.end = map(tokenizer.token_to_id, ("<|im_start|>", "<|im_end|>"))
        self.history, self.cached = self.message("system", SYSTEM), 0

    def encode(self, text):
        # A marker such as <|im_end|> stays plain text if the user types it.
        encoding = self.tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True)
        return encoding.ids

    def message(self, role, text):
        return [self.begin, *self.encode(f"{role}\n{text}"), self.end, *self.encode("\n")]

    def answer(self, question, most_tokens):
        """The pieces of the answer's text."""
        self.history += [*self.message("user", question), self.begin, *self.encode("assistant\n")]
        stream = self.tokenizer.decode_stream()
        for token in islice(self.net.generate(self.history, self.cached), most_tokens):
            self.cached = len(self.history)
            if token == self.end:
                break
            self.history.append(token)
            yield stream.step(token) or ""
        self.history += [self.end, *self.encode("\n")]


def typed_questions():
    try:
        while True:
            yield input("> ")
    except EOFError:
        print()


def main():
    parser = argparse.ArgumentParser(description="Chat with SmolLM2.")
    parser.add_argument("questions", nargs="*", help="without any, it reads them as you type")
    parser.add_argument("--precision", choices=llama.PRECISIONS, default="bfloat16")
    parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
    parser.add_argument("--context", type=int, default=2048, help="the most in the conversation")
    parser.add_argument(
        "--weights",
        default=llama.WEIGHTS,
        help="a repository, or a folder with config.json, model.safetensors and tokenizer.json",
    )
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(fetch(options.weights, "tokenizer.json")).compile()
    chat = Chat(llama.load(options.weights, options.precision, options.context), tokenizer)
    for question in options.questions or typed_questions():
        for piece in chat.answer(question, options.tokens):
            print(piece, end="", flush=True)
        print()


if __name__ == "__main__":
    main()
