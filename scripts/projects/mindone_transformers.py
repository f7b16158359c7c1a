"""mindone's transformers, against PyTorch's. MindSpore's CPU build lacks the kernels for them."""

from pathlib import Path

import numpy as np

from projects.workspace import Failure, Workspace, project

TOOLS = Path(__file__).parent / "tools"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# mindone's own code for the "uncached" ones calls methods that its cache no longer has.
_COMPILED = """
    AlbertModel BertModel RobertaModel DistilBertModel DebertaV2Model ElectraModel XLNetModel
    FunnelModel GPT2LMHeadModel:uncached GPTNeoXForCausalLM:cached GPTJForCausalLM:cached
    OPTForCausalLM:cached BloomForCausalLM:cached LlamaForCausalLM:cached MistralForCausalLM:cached
    Qwen2ForCausalLM:cached Qwen3ForCausalLM:uncached Gemma2ForCausalLM:cached MambaForCausalLM
    T5ForConditionalGeneration:uncached BartForConditionalGeneration:cached WhisperModel
    Wav2Vec2Model ViTModel SwinModel ConvNextModel ResNetModel Dinov2Model CLIPModel
    MobileNetV2Model BeitModel SegformerModel MixtralForCausalLM:cached Qwen2MoeForCausalLM:cached
"""
# It uses a value that it computes as a Python int.
_EAGER_ONLY = "LongformerModel"
TOLERANCE = 1e-4
"""For float32, as a share of the largest value."""


def pytorch(work: Workspace) -> Path:
    if work.pytorch is None:
        raise Failure("this project needs --pytorch")
    work.environment["PYTHONPATH"] = str(work.folder)
    return work.pytorch


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, as a share of the largest expected value."""
    if actual.shape != expected.shape:
        raise Failure(f"the result has shape {actual.shape}, but PyTorch's has {expected.shape}")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def greedy_tokens(work: Workspace, dtype: str) -> tuple[str, float]:
    """Compare them with the cache, without it, and for a padded batch. Also give the logits' error."""
    script = TOOLS / "greedy_tokens.py"
    work.run(script, "pytorch", CHAT_MODEL, dtype, "expected.npz", runner=pytorch(work))
    work.run(script, "mindone", CHAT_MODEL, dtype, "actual.npz")
    actual, expected = (np.load(work.folder / f"{name}.npz") for name in ("actual", "expected"))
    tokens = [name for name in expected if name.endswith("tokens")]
    for name in tokens:
        if not np.array_equal(actual[name], expected[name]):
            raise Failure(f"the {name} are {actual[name]}, not {expected[name]}")
    error = max(
        relative_error(actual[name], expected[name]) for name in expected if name not in tokens
    )
    count = sum(expected[name].size for name in tokens)
    return f"{count} equal tokens, logits within {error:.1g}", error


@project("mindone")
def smollm2(work: Workspace) -> str:
    summary, error = greedy_tokens(work, "float32")
    if not error < TOLERANCE:
        raise Failure(f"the logits differ from PyTorch's by {error:.1g}")
    return summary


@project("mindone")
def smollm2_bfloat16(work: Workspace) -> str:
    return greedy_tokens(work, "bfloat16")[0]


@project("mindone")
def architectures(work: Workspace) -> str:
    """Small random models: outputs and gradients, eager and compiled, and greedy tokens."""
    compiled, script, worst = _COMPILED.split(), TOOLS / "tiny_models.py", 0.0
    everything = compiled + _EAGER_ONLY.split()
    runs = [
        ("pytorch", everything, pytorch(work)),
        ("mindone", everything, None),
        ("compiled", compiled, None),
    ]
    for mode, cases, runner in runs:
        output = work.run(script, mode, "tiny", *cases, runner=runner)
        for name in (case.partition(":")[0] for case in cases):
            folder = work.folder / "tiny" / name
            if not (folder / f"{mode}.npz").exists():
                raise Failure(
                    f"{name} does not run in mode {mode}\n{output[output.find(f'{name} failed') :][:3000]}"
                )
            actual, expected = np.load(folder / f"{mode}.npz"), np.load(folder / "pytorch.npz")
            for part in ("output", "gradient"):
                error = relative_error(actual[part], expected[part])
                if not error < TOLERANCE:
                    raise Failure(f"the {part} of {name} differs by {error:.1g} in mode {mode}")
                worst = max(worst, error)
            if "tokens" in actual and not np.array_equal(actual["tokens"], expected["tokens"]):
                raise Failure(f"{name} generates {actual['tokens']}, not {expected['tokens']}")
    return f"{len(everything)} architectures, {len(compiled)} of them compiled, within {worst:.1g}"
