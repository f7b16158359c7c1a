"""Small models whose results ONNX Runtime recorded.

To record them again, run this file with a Python that has onnx and onnxruntime. An input is
written as its shape, whose letters are free axes, or as an array.
"""

import zlib
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper, parser

RECORDED = Path(__file__).with_name("runtime_results.npz")
SIZES = {"b": 2, "s": 3, "p": 4, "t": 7, "n": 5, "z": 0, "u": 1, "m": 523}
CASES = {}


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


def longs(*values):
    return ints(*values, dtype=np.int64)


class Fixed:
    """An initializer."""

    def __init__(self, value, dtype=None):
        self.array = np.asarray(value, dtype)


def case(name, nodes, outputs="y", opset=18, **inputs):
    draws = np.random.default_rng(zlib.crc32(name.encode()))
    head = f'<ir_version: 9, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = parser.parse_model(f"{head} g () => () {{ {nodes.replace('ms.', 'com.microsoft.')} }}")
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs.split()))
    arrays = {}
    for key, given in inputs.items():
        if isinstance(given, Fixed):
            model.graph.initializer.append(numpy_helper.from_array(given.array, key))
            continue
        if isinstance(given, str):
            axes = [n if n in SIZES else int(n) for n in given.split()]
            arrays[key] = draws.standard_normal([SIZES.get(n, n) for n in axes]).astype(np.float32)
        else:
            arrays[key], axes = np.asarray(given), np.shape(given)
        code = helper.np_dtype_to_tensor_dtype(arrays[key].dtype)
        model.graph.input.append(helper.make_tensor_value_info(key, code, axes))
    CASES[name] = model, arrays


def fused_cases():
    case(
        "gelus",
        "a = ms.Gelu(x) b = ms.BiasGelu(x, c) d = ms.FastGelu(x, c) e = ms.QuickGelu(x)",
        "a b d e",
        x="b s 4",
        c="4",
    )
    case(
        "fused_matmul",
        "y = ms.FusedMatMul<alpha = 0.5, transA = 1, transB = 1>(a, b)",
        a="b 4 s",
        b="b 5 4",
    )
    case(
        "fused_matmul_batch",
        "y = ms.FusedMatMul<transBatchA = 1, transBatchB = 1, transB = 1>(a, b)",
        a="s b 2 4",
        b="5 b 2 4",
    )
    case(
        "fused_gemm",
        'y = ms.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.3, transB = 1>(a, b, c)',
        a="b 4",
        b="5 4",
        c="5",
    )
    case(
        "fused_conv",
        'y = ms.FusedConv<activation = "Clip", activation_params = [-0.5, 1.0], pads = [1, 1, 1, 1]>(x, w, c, z)',
        x="b 2 3 3",
        w="2 2 3 3",
        c="2",
        z="b 2 3 3",
    )
    case(
        "rms_norm",
        "y = SimplifiedLayerNormalization<epsilon = 0.1>(x, g)",
        opset=14,
        x="b s 4",
        g="4",
    )
    case(
        "early_layer_norm",
        "y = LayerNormalization<epsilon = 0.1>(x, g, c)",
        opset=12,
        x="b s 4",
        g="4",
        c="4",
    )
    case(
        "skip_norm",
        'y, "", "", t = ms.SkipLayerNormalization(x, k, g, c, d)',
        "y t",
        x="b s 4",
        k="s 4",
        g="4",
        c="4",
        d="4",
    )
    case(
        "skip_rms_norm",
        'y, "", "", t = ms.SkipSimplifiedLayerNormalization(x, k, g, d)',
        "y t",
        x="b s 4",
        k="b s 4",
        g="4",
        d="4",
    )
    tables = {"w": "6 4", "p": "5 4", "g": "4", "c": "4", "i": ints([1, 5, 0], [2, 2, 3])}
    case(
        "embedding",
        "y, n, t = ms.EmbedLayerNormalization(i, j, w, p, k, g, c, m)",
        "y n t",
        j=ints([0, 1, 1], [0, 0, 1]),
        k="2 4",
        m=ints([1, 1, 0], [1, 1, 1]),
        **tables,
    )
    case(
        "embedding_at",
        'y, n = ms.EmbedLayerNormalization(i, "", w, p, "", g, c, "", q)',
        "y n",
        q=ints([4, 0, 2]),
        **tables,
    )


def attention_cases():
    masks = {
        "lengths": ints(2, 3),
        "ranges": ints(3, 2, 1, 0),
        "keys": ints([1, 1, 0], [0, 1, 1]),
        "pairs": np.tril(np.ones((2, 3, 3), np.int32)),
    }
    packed = {"x": "b s 6", "w": "6 12", "c": "12"}
    for kind, mask in masks.items():
        case(f"attention_{kind}", "y = ms.Attention<num_heads = 2>(x, w, c, m)", m=mask, **packed)
    case(
        "attention_sizes",
        'y = ms.Attention<num_heads = 2, qkv_hidden_sizes = [2, 2, 8], scale = 0.3>(x, w, c, "", "", a)',
        a="1 2 s s",
        **packed,
    )
    case(
        "attention_past",
        "y, q = ms.Attention<num_heads = 2, unidirectional = 1, mask_filter_value = -3.0>(x, w, c, m, p)",
        "y q",
        m=ints([0, 1, 1, 1, 1, 1, 0], [1] * 7),
        p="2 b 2 p 2",
        **packed,
    )
    case(
        "attention_left_padded",
        "y = ms.Attention<num_heads = 2, unidirectional = 1>(x, w, c, m)",
        m=ints([0, 0, 1], [1, 1, 1]),
        **packed,
    )
    heads = "ms.MultiHeadAttention<num_heads = 2"
    case(
        "cross_attention",
        f"y = {heads}>(q, k, v, c, m, a)",
        q="b s 4",
        k="b n 4",
        v="b n 6",
        c="14",
        m=ints([1, 1, 1, 0, 0], [1] * 5),
        a="b 1 s n",
    )
    case(
        "cross_attention_cached",
        f"y = {heads}>(q, k, v, c)",
        q="b s 4",
        k="b 2 n 2",
        v="b 2 n 2",
        c="12",
    )
    case(
        "attention_lengths_of_keys",
        f'y = {heads}>(q, k, v, "", m)',
        q="b s 4",
        k="b n 4",
        v="b n 4",
        m=ints(2, 4),
    )
    case(
        "attention_with_cache",
        f'y, e, f = {heads}, unidirectional = 1>(q, k, v, c, "", "", g, h)',
        "y e f",
        q="b s 4",
        k="b s 4",
        v="b s 4",
        c="12",
        g="b 2 p 2",
        h="b 2 p 2",
    )
    case(
        "rotary",
        "y = ms.RotaryEmbedding(x, i, c, d)",
        x="b s 8",
        i=longs([0, 1, 2], [4, 2, 3]),
        c="6 2",
        d="6 2",
    )
    case(
        "rotary_part",
        "y = ms.RotaryEmbedding<interleaved = 1, rotary_embedding_dim = 4, num_heads = 2>(x, i, c, d)",
        x="b 2 s 6",
        i=longs(2),
        c="6 2",
        d="6 2",
    )

    def grouped(name, options, last, total, past="p", length="s", more="", batch="b", **others):
        inputs = {
            "q": f"{batch} {length} 32",
            "k": f"{batch} {length} 16",
            "v": f"{batch} {length} 16",
        }
        inputs |= {
            "g": f"{batch} 1 {past} 16",
            "h": f"{batch} 1 {past} 16",
            "l": ints(*last),
            "t": np.int32(total),
        }
        node = f"y, e, f = ms.GroupQueryAttention<num_heads = 2, kv_num_heads = 1{options}>(q, k, v, g, h, l, t{more})"
        case(f"grouped_{name}", node, "y e f", **inputs | others)

    tables = {"more": ", c, d", "c": "9 8", "d": "9 8"}
    grouped("prompt", ", do_rotary = 1", (2, 2), 3, past="z", **tables)
    at = tables | {"more": ", c, d, i"}
    grouped(
        "prompt_at", ", do_rotary = 1", (2, 2), 3, past="z", i=longs([1, 3, 4], [2, 2, 5]), **at
    )
    grouped("token_at", ", do_rotary = 1", (4, 4), 5, length="u", i=longs([7], [2]), **at)
    grouped("both_ways", ", causal = 0", (1, 2), 3, past="z")
    grouped("padded_prompt", "", (1, 2), 3, past="z")
    grouped(
        "token",
        ", do_rotary = 1, rotary_interleaved = 1, softcap = 2.0",
        (2, 4),
        5,
        length="u",
        **tables,
    )
    grouped("window", ", local_window_size = 2, smooth_softmax = 1", (6,), 7, batch="u")
    grouped("large_cache", ", scale = 0.1", (2, 1), 3, past="t", length="u")
    grouped("sink", "", (4, 4), 5, length="u", more=', "", "", "", a, w', a="b 1 u n", w="2")
    case(
        "grouped_packed",
        'y, e, f = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(q, "", "", "", "", l, t)',
        "y e f",
        q="b s 64",
        l=ints(2, 2),
        t=np.int32(3),
    )


def sampling_cases():
    for mode, padding, aligned in (
        ("linear", "reflection", 1),
        ("cubic", "border", 0),
        ("nearest", "zeros", 0),
        ("cubic", "reflection", 0),
    ):
        options = f'mode = "{mode}", padding_mode = "{padding}", align_corners = {aligned}'
        case(
            f"grid_{mode}_{padding}",
            f"y = GridSample<{options}>(x, g)",
            opset=20,
            x="b 2 n p",
            g="b s 2 2",
        )
    regions = {
        "x": "b 2 t 6",
        "r": np.float32([[0, 0, 11, 13], [3.5, 2, 4, 9], [-6, 8, 20, 20], [2, 2, 2, 2]]),
        "i": longs(1, 0, 1, 0),
    }
    for name, options, opset in (
        ("adaptive", "", 16),
        ("old", "", 10),
        ("max", ', mode = "max"', 16),
        ("fixed", ", sampling_ratio = 2", 16),
    ):
        node = f"y = RoiAlign<output_height = 2, output_width = 3, spatial_scale = 0.5{options}>(x, r, i)"
        case(f"roi_{name}", node, opset=opset, **regions)
    case(
        "unpool",
        "p, i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x) s = Shape(x) y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(p, i, s)",
        x="1 2 5 5",
    )
    case(
        "length_from_data",
        "m = Greater(k, o) v = Compress<axis = 2>(x, m) c = Conv<pads = [2, 2]>(v, w) d = ConvTranspose<strides = [2], pads = [3, 2]>(c, w) y = Conv(d, w)",
        x="1 2 t",
        k=longs(1, 1, 0, 1, 1, 0, 1),
        o=Fixed(0),
        w="2 2 5",
    )
    case("stft", "y = STFT(x, k, w)", x="b t 1", k=Fixed(2), w="4")
    case(
        "mel",
        "y = MelWeightMatrix(n, k, r, a, b)",
        n=Fixed(12),
        k=Fixed(64),
        r=Fixed(16000),
        a=Fixed(20, "f"),
        b=Fixed(7600, "f"),
    )


def recurrent_cases():
    weights = {"x": "s b 3", "w": "2 8 3", "r": "2 8 2"}
    names = '"HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Affine"'
    options = f"activations = [{names}], activation_alpha = [0.3, 0.1, 0.7, 0.6], activation_beta = [0.4, 1.2, 0.2]"
    case(
        "lstm_activations",
        f'y = LSTM<hidden_size = 2, direction = "bidirectional", {options}>(x, w, r)',
        **weights,
    )
    case(
        "rnn_defaults",
        'y = RNN<hidden_size = 2, activations = ["HardSigmoid"]>(x, w, r)',
        x="s b 3",
        w="1 2 3",
        r="1 2 2",
    )


def sequence_cases():
    append = """e = SequenceEmpty() q = Loop(k, "", e) <body = b (int64 i, bool c, seq(float) a) => (bool d, seq(float) f) {
        d = Identity(c) BODY f = SequenceInsert(a, v) }>"""
    rows = append.replace("BODY", "v = Gather(x, i)")
    case(
        "append_and_stack",
        rows + "y = ConcatFromSequence<axis = 1, new_axis = 1>(q) n = SequenceLength(q)",
        "y n",
        x="n 2",
        k=np.int64(4),
    )
    case("append_nothing", rows + "n = SequenceLength(q)", "n", x="n 2", k=np.int64(0))
    doubling = append.replace("BODY", "l = SequenceAt(a, j) v = Add(l, l)").replace(
        "SequenceEmpty()", "SequenceConstruct(x)"
    )
    case("append_from_last", doubling, "q", x="n 2", k=np.int64(3), j=Fixed(-1))
    growing = append.replace("BODY", "j = Unsqueeze(i, o) v = Slice(x, o, j)")
    case(
        "append_growing",
        growing + "y = ConcatFromSequence<axis = 0>(q) z = SequenceAt(q, l)",
        "y z q",
        x="n 2",
        k=np.int64(4),
        o=Fixed([0]),
        l=Fixed(-2),
    )
    case(
        "unbind",
        "q = SplitToSequence<axis = 1, keepdims = 0>(x) r = SequenceErase(q, i) f = SequenceAt(q, i) y = SequenceInsert(r, f, j)",
        x="b n",
        i=np.int64(-2),
        j=np.int64(1),
    )
    case("pytorch_unbind", "q = SplitToSequence<keepdims = 0>(x, k)", "q", x="s 2", k=Fixed(1))
    case(
        "slices",
        "q = SplitToSequence<axis = 1>(x) y = ConcatFromSequence<axis = 0>(q)",
        "y q",
        x="b n 2",
    )
    case(
        "chunks",
        "q = SplitToSequence(x, k) y = ConcatFromSequence<axis = 0>(q)",
        "y q",
        x="t 2",
        k=Fixed(3),
    )
    case("chunks_from_data", "q = SplitToSequence<axis = 1>(x, k)", "q", x="2 t", k=np.int64(2))
    case(
        "pieces",
        "q = SplitToSequence(x, k) y = SequenceAt(q, i)",
        "y q",
        x="t 2",
        k=longs(3, 0, 4),
        i=np.int64(2),
    )
    case(
        "pieces_from_data",
        "m = Greater(l, o) k = Compress(l, m) q = SplitToSequence(x, k)",
        "q",
        x="t 2",
        l=longs(3, -1, 4),
        o=Fixed(0),
    )
    case(
        "map",
        "q = SplitToSequence(x, k) y = SequenceMap<body = b (float[] a) => (float[] c) { c = Mul(a, w) }>(q)",
        x="t 2",
        w="2",
        k=Fixed(3),
    )
    for flag in (True, False):
        branches = """q = If(c) <then_branch = a () => (seq(float) r) { r = SequenceConstruct(x, w) },
            else_branch = b () => (seq(float) t) { t = SequenceConstruct(w) }>"""
        case(
            f"branch_{flag}",
            branches + "y = ConcatFromSequence<axis = 0>(q)",
            "y q",
            c=np.bool_(flag),
            x="s 2",
            w="n 2",
        )
        maybe = """o = If(c) <then_branch = a () => (optional(float[]) r) { r = Optional(x) },
            else_branch = b () => (optional(float[]) t) { t = Optional<type = float[]>() }> h = OptionalHasElement(o)
            y = If(h) <then_branch = d () => (float[] u) { u = OptionalGetElement(o) }, else_branch = e () => (float[] v) { v = Neg(x) }>"""
        case(f"optional_{flag}", maybe, "y h", c=np.bool_(flag), x="s 2")


for family in (fused_cases, attention_cases, sampling_cases, recurrent_cases, sequence_cases):
    family()


def arrays_in(results):
    """The arrays by their places, such as "1" or, in a sequence, "1.0"."""
    found = {}
    for at, result in enumerate(results):
        is_sequence = isinstance(result, list)
        found |= (
            {f"{at}.{k}": x for k, x in enumerate(result)} if is_sequence else {str(at): result}
        )
    return found


def main():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    recorded = {}
    for name, (model, inputs) in CASES.items():
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        recorded |= {f"{name}/{at}": x for at, x in arrays_in(session.run(None, inputs)).items()}
    np.savez_compressed(RECORDED, **recorded)


if __name__ == "__main__":
    main()
