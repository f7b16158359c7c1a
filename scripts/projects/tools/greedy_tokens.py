"""Write a language model's greedy tokens and their logits, from PyTorch or from mindone.

python greedy_tokens.py (pytorch | mindone) MODEL DTYPE RESULT.npz
"""

import sys

import numpy as np
from transformers import AutoTokenizer

QUESTIONS = ["What is the capital of France?", "Explain in one sentence why the sky is blue."]
NEW_TOKENS = 16

framework, name, dtype, result = sys.argv[1:]
if framework == "pytorch":
    import torch as library
    from transformers import AutoModelForCausalLM

    library.set_grad_enabled(False)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=getattr(library, dtype))
else:
    import mindspore as library
    from mindone.transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(name, dtype=getattr(library, dtype))

tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
prompts = [
    tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], tokenize=False, add_generation_prompt=True
    )
    for question in QUESTIONS
]
runs = {"cached": (prompts[:1], True), "uncached": (prompts[:1], False), "padded": (prompts, True)}
arrays = {}
for run, (batch, use_cache) in runs.items():
    encoded = tokenizer(batch, padding=True, return_tensors="np")
    inputs = {key: library.tensor(value) for key, value in encoded.items()}
    output = model.generate(
        **inputs,
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        use_cache=use_cache,
        return_dict_in_generate=True,
        output_logits=True,
    )
    arrays[f"{run} tokens"] = output.sequences.numpy()[:, encoded["input_ids"].shape[1] :]
    arrays[f"{run} logits"] = np.stack([step.float().numpy() for step in output.logits], 1)
    print(run, tokenizer.batch_decode(arrays[f"{run} tokens"]), flush=True)
np.savez(result, **arrays)
