"""Check the rules for PyTorch's operators against eager PyTorch, on its own samples (OpInfo).

    python scripts/check_torch_operators.py [NAME ...]             each rule, run eagerly
    python scripts/check_torch_operators.py --compiled [NAME ...]  through torch.compile
    python scripts/check_torch_operators.py --compiled --inference

The first form intercepts each ATen call of a sample's forward and backward pass, and gives the
same arguments to the rule. It fails if a rule is wrong, or if no sample has reached it. The second
also covers PyTorch's decompositions, and counts the operators that are refused by name. The third
takes no gradients, so that it covers tracing without AOTAutograd, and adds the in-place variants.
The rules for complex tensors are reached by `--compiled --dtypes complex64` alone.

It needs `pip install '.[torch]' expecttest`. Only PyTorch's test package has the samples.
"""

import argparse
import sys
import warnings
from collections import Counter, defaultdict
from itertools import chain

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch_samples import more_calls

import msir.torch  # noqa: F401
from msir.lowering.driver.traced import Given, TracedFunction
from msir.lowering.importers.core.graph import Graph, Node, Ref
from msir.lowering.importers.core.walk import Walker
from msir.lowering.importers.torch import fx
from msir.lowering.importers.torch.aliases import functional_form, functionalised
from msir.lowering.importers.torch.table import TABLE, draws
from msir.runtime.tensor import Tensor, wrap

TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 4e-2}
"""Relative to each element, and to the largest finite one."""
NEVER_DISPATCHED = {"aten.sym_numel", "aten.sym_size.int"}
"""A tensor answers these itself. The tests of dynamic shapes cover them."""


def compare(found, expected):
    for ours, theirs in zip(pytree.tree_leaves(found), pytree.tree_leaves(expected), strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert ours == theirs or ours != ours and theirs != theirs, f"{ours} is not {theirs}"
            continue
        tolerance = TOLERANCES.get(theirs.real.dtype, 0)
        finite = theirs[theirs.isfinite()].cdouble().abs()
        scale = max(float(finite.max()), 1) if finite.numel() else 1
        torch.testing.assert_close(
            ours, theirs, rtol=tolerance, atol=tolerance * scale, equal_nan=True
        )


def by_rule(name, args, kwargs, expected):
    """What the rule gives, and whether it draws random numbers. `expected` gives it its dtypes."""
    values, records = {}, {}

    def argument(value):
        if isinstance(value, torch.Tensor):
            key = f"x{len(values)}"
            records[key] = fx.record_of(value)
            values[key] = wrap(fx.array_of(value).copy())
            return Ref(key)
        return [*map(argument, value)] if isinstance(value, list | tuple) else fx.literal(value)

    inputs, named = argument(args), {key: argument(value) for key, value in kwargs.items()}
    named = {key: value for key, value in named.items() if value is not None}
    outputs = [f"y{at}" for at in range(len(expected))]
    node = Node(name, inputs, outputs, named, source=[*map(fx.record_of, expected)])
    graph, _, anchored = functionalised(Graph("", [*values], [node], [*map(Ref, outputs)]), records)
    if any(records[key].offset for key in anchored):
        raise NotImplementedError("as_strided with an offset on a view, as in the back end")
    if name.endswith(".input"):
        # A recurrent layer is a loop, which only exists in a graph.
        function = TracedFunction(graph, [()] * len(values), [None] * len(outputs), "numpy")
        results = function([*map(Given, values.values())])
    else:
        results = Walker(TABLE).run_graph(graph, [*values.values()])
    found = [fx.tensor_of(y._array().copy()) if isinstance(y, Tensor) else y for y in results]
    return found, any(map(draws, graph.nodes))


def specified(name, args, kwargs, results):
    """The results whose values PyTorch promises."""
    if "empty" in name:
        return []
    if name.endswith(
        ("embedding_bag", "forward_only", "bag.padding_idx", "kthvalue", "median.dim")
    ):
        # The others are scratch space for the backward pass, or positions among equal elements.
        return results[:1]
    if name.startswith(("aten.topk", "aten.sort", "aten.argsort")) and not kwargs.get("stable"):
        # Equal elements may come in any order, and so may all of them without `sorted`.
        if "argsort" in name:
            return [args[0].gather(args[1] if len(args) > 1 else -1, results[0])]
        is_sorted = name != "aten.topk" or len(args) < 5 or args[4]
        return [results[0] if is_sorted else results[0].sort(args[2]).values]
    return results


def in_double(tree):
    """Where PyTorch's own kernel cancels, its result in float64 is the better reference."""
    return pytree.tree_map_only(
        torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, tree
    )


def like(results, expected):
    return pytree.tree_map(
        lambda y, z: y.to(z.dtype) if torch.is_tensor(y) else y, results, expected
    )


def compare_call(function, args, kwargs, found, expected):
    def against(reference):
        name, pairs = fx.name_of(function), [*zip(found, reference)]
        # A backward operator may give more gradients than were asked for.
        pairs = [
            (a, b) for a, b in pairs if b is not None and ("backward" not in name or a is not None)
        ]
        ours, theirs = [a for a, _ in pairs], [b for _, b in pairs]
        compare(specified(name, args, kwargs, ours), specified(name, args, kwargs, theirs))

    try:
        against(expected)
    except AssertionError:
        wide = in_double((args, kwargs))
        results = function(*wide[0], **wide[1])
        against(like([*results] if isinstance(results, list | tuple) else [results], expected))


class Checking(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.passed, self.refused, self.wrong = Counter(), defaultdict(set), defaultdict(list)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name, kwargs = fx.name_of(function), kwargs or {}
        ruled = functional_form(name) or name
        if ruled not in TABLE.rules or fx.is_complex(pytree.tree_leaves((args, kwargs))):
            return function(*args, **kwargs)
        if ruled != name or "batch_norm" in name:
            before = pytree.tree_map_only(torch.Tensor, torch.clone, args)
        else:
            before = args
        result = function(*args, **kwargs)
        if fx.is_complex(result):
            return result
        if name == "aten._efficientzerotensor":
            # It has no memory to compare with.
            result = result.clone()
        expected = [*result] if isinstance(result, list | tuple) else [result]
        try:
            found, is_random = by_rule(name, before, kwargs, expected)
            for ours, theirs in zip(found, expected, strict=True):
                if isinstance(theirs, torch.Tensor) and ours is not None:
                    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), "another type"
            if not is_random:
                compare_call(function, before, kwargs, found, expected)
            self.passed[ruled] += 1
        except NotImplementedError as error:
            self.refused[name].add(str(error))
        except Exception as error:
            shown = pytree.tree_map_only(
                torch.Tensor, lambda x: f"{x.dtype}{[*x.shape]}", (before, kwargs)
            )
            self.wrong[name].append(
                f"{shown}: {type(error).__name__}: {' '.join(str(error).split())[:200]}"
            )
        return result


def some_samples(info, dtype, count, is_inference):
    is_inexact = dtype.is_floating_point or dtype.is_complex
    has_gradients = is_inexact and info.supports_autograd and not is_inference
    samples = [*info.sample_inputs("cpu", dtype, requires_grad=has_gradients)]
    # The samples of the shortest run are always among them, since they reach every rule.
    steps = [max(len(samples) // n, 1) for n in (2, count)]
    return [sample for at, sample in enumerate(samples) if any(at % step == 0 for step in steps)]


def with_gradients(function, *args, **kwargs):
    """The results, and the gradients of a weighted sum of them."""
    results = function(*args, **kwargs)
    xs, ys = (
        [x for x in pytree.tree_leaves(tree) if isinstance(x, torch.Tensor) and x.requires_grad]
        for tree in ((args, kwargs), results)
    )
    source = torch.Generator().manual_seed(0)
    dys = [torch.randn(y.shape, generator=source, dtype=y.dtype) for y in ys]
    return results, torch.autograd.grad(ys, xs, dys, allow_unused=True) if xs and ys else ()


def on_a_copy(in_place):
    def function(x, *args, **kwargs):
        in_place(y := x.clone(), *args, **kwargs)
        return y

    return function


def calls_of(infos, dtypes, count, is_inference=False):
    for info in infos:
        for dtype in dtypes:
            if dtype in info.supported_dtypes("cpu") and "jiterator" not in info.name:
                for sample in some_samples(info, dtype, count, is_inference):
                    arguments = (sample.input, *sample.args), sample.kwargs
                    yield info.full_name, info.op, *arguments
                    if is_inference and info.inplace_variant and torch.is_tensor(sample.input):
                        yield f"{info.full_name}_", on_a_copy(info.inplace_variant), *arguments


def check_rules(calls, is_whole):
    checking = Checking()
    for label, function, args, kwargs in calls:
        try:
            # Inference mode shows operators such as `linear` whole, as an exported program does.
            with torch.inference_mode(), checking:
                function(*args, **kwargs)
            with checking:
                with_gradients(function, *args, **kwargs)
        except Exception as error:
            checking.refused[f"PyTorch, {label}"].add(str(error).splitlines()[0][:80])
    for name, reasons in sorted(checking.refused.items()):
        print(f"refused {name}: {min(reasons)}")
    for name, faults in sorted(checking.wrong.items()):
        print(f"WRONG {name}, {len(faults)} times:", *[*dict.fromkeys(faults)][:2], sep="\n    ")
    ours = {name for name in TABLE.rules if name.startswith("aten.")}
    unreached = sorted(ours - checking.passed.keys() - NEVER_DISPATCHED) if is_whole else []
    print(f"{checking.passed.total()} calls of {len(checking.passed)} operators agree")
    if unreached:
        print("NOT REACHED:", *unreached)
    return not (checking.wrong or unreached)


def traced(function, args, kwargs, **options):
    torch.compiler.reset()
    compiled = torch.compile(
        lambda *args, **kwargs: function(*args, **kwargs), fullgraph=True, **options
    )
    return with_gradients(compiled, *args, **kwargs)


def outcome_of(function, args, kwargs, expected, backend):
    """A word for the summary, and the reason."""
    try:
        found = traced(function, args, kwargs, backend="msir", options={"backend": backend})
    except NotImplementedError as error:
        return "refused", error
    except Exception as error:
        try:
            traced(function, args, kwargs, backend="aot_eager")
        except Exception:
            return "untraceable for PyTorch", error
        return "WRONG", error
    try:
        compare(found, expected)
    except AssertionError as error:
        wide = in_double((args, kwargs))
        try:
            compare(found, like(with_gradients(function, *wide[0], **wide[1]), expected))
        except Exception:
            return "WRONG", error
    return "agree", None


def check_compiled(calls, backend):
    outcomes = defaultdict(set)
    for label, function, args, kwargs in calls:
        torch.manual_seed(0)
        state = torch.get_rng_state()
        try:
            expected = with_gradients(function, *args, **kwargs)
        except RuntimeError:
            continue
        if "empty" not in label and state.equal(torch.get_rng_state()):
            outcome, reason = outcome_of(function, args, kwargs, expected, backend)
            outcomes[outcome].add(label)
            if reason:
                print(f"{outcome}: {label}:", " ".join(str(reason).split())[:120], flush=True)
    print(", ".join(f"{len(labels)} {outcome}" for outcome, labels in outcomes.items()))
    return "WRONG" not in outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="those of the OpInfos to take; by default all")
    parser.add_argument("--compiled", action="store_true")
    parser.add_argument("--inference", action="store_true")
    parser.add_argument("--backend", default="native")
    parser.add_argument("--samples", type=int, help="about how many of each OpInfo and dtype")
    parser.add_argument("--dtypes", help="such as float64,bfloat16")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    infos = [info for info in op_db if not options.names or info.name in options.names]
    names = options.dtypes or ("float32" if options.compiled else "float32,int64,bool")
    dtypes = [getattr(torch, name) for name in names.split(",")]
    if options.compiled:
        # The first sample tends to be a scalar, so take one from the middle.
        calls = defaultdict(list)
        for call in calls_of(infos, dtypes, 100, options.inference):
            calls[call[0]].append(call)
        count = (options.samples or 1) + 1
        chosen = (
            each[len(each) * at // count] for each in calls.values() for at in range(1, count)
        )
        return check_compiled(chosen, options.backend)
    calls = chain(calls_of(infos, dtypes, options.samples or 8), more_calls())
    return check_rules(calls, not (options.names or options.dtypes))


if __name__ == "__main__":
    sys.exit(not main())
