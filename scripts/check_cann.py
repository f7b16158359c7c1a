"""Report how the header reader does on a CANN release: python scripts/check_cann.py WHEEL

WHEEL is one of torch-npu; nothing in it is installed or run. It has a function for each operator
of CANN's `all_ops.h`. The docstring quotes the REG_OP, which we read, and the signature is what
Huawei's own generator made of it, which we compare with.
"""

import ast
import math
import sys
import tempfile
import time
import warnings
import zipfile
from pathlib import Path

from msir import ge
from msir.dialects.dtypes import BY_GE_NAME

MEMBER = "/auto_generated_ge_raw_ops.py"
KINDS = {"Tensor": "required", "Optional[Tensor]": "optional", "List[Tensor]": "dynamic"}


def quoted_prototypes(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (member,) = (name for name in archive.namelist() if name.endswith(MEMBER))
        module = ast.parse(archive.read(member))
    for function in module.body:
        text = isinstance(function, ast.FunctionDef) and ast.get_docstring(function)
        if text and text.startswith("REG_OP("):
            name = text[len("REG_OP(") : text.index(")")]
            end = f".OP_END_FACTORY_REG({name})"
            yield function, f"{text.replace(end, '')}\n{end}\n"


def readable(prototypes, header):
    """Some docstrings were typed afterwards, and are no C++. Those are reported and left out."""
    for function, text in prototypes:
        header.write_text(text, encoding="utf-8")
        try:
            ge.describe_ops(header)
        except ge.HeaderError as error:
            print(f"refused: {function.name}: {error}")
        else:
            yield function, text


def value_of(node):
    if isinstance(node, ast.Attribute):
        return BY_GE_NAME[node.attr].code
    if isinstance(node, ast.List):
        return [value_of(item) for item in node.elts]
    return ast.literal_eval(node)


def agrees(ours, theirs):
    if isinstance(ours, list):
        return (
            isinstance(theirs, list) and len(ours) == len(theirs) and all(map(agrees, ours, theirs))
        )
    if isinstance(ours, float):
        # The generator prints six decimals.
        return math.isclose(ours, theirs, rel_tol=1e-6, abs_tol=5e-7)
    return (BY_GE_NAME[ours].code if ours in BY_GE_NAME and ours != theirs else ours) == theirs


def differences(description, function):
    kinds = [port["kind"] for port in description["inputs"]]
    expected = [
        each.annotation and KINDS.get(ast.unparse(each.annotation)) for each in function.args.args
    ]
    if kinds != expected:
        yield f"the inputs are {kinds}, and there {expected}"
    # The generator renames an attribute whose name is taken.
    names = (each.arg.partition("_changed_as_")[0] for each in function.args.kwonlyargs)
    defaults = dict(zip(names, function.args.kw_defaults))
    for attr in description["attrs"]:
        name = attr["name"]
        if name not in defaults:
            yield f"{name} is no attribute there"
        elif defaults[name] is None or "default" not in attr:
            if defaults[name] is not None or "default" in attr:
                yield f"{name} has a default on one side only"
        elif not agrees(attr["default"], theirs := value_of(defaults[name])):
            yield f"{name} defaults to {attr['default']!r}, and there to {theirs!r}"


def main(wheel):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as slips:
        header = Path(folder, "all_ops.h")
        functions, texts = zip(*readable(quoted_prototypes(wheel), header))
        header.write_text("\n".join(texts), encoding="utf-8")
        start = time.perf_counter()
        descriptions = ge.describe_ops(header)
        seconds = time.perf_counter() - start
        loaded = ge.load_ops(header)
    for name in loaded:
        getattr(ge.op, name)()
    for message in sorted({str(slip.message).replace(folder, "") for slip in slips}):
        print(f"warning: {message}")
    agreeing = 0
    for description, function in zip(descriptions, functions, strict=True):
        if found := list(differences(description, function)):
            print(f"differs: {description['name']}: {'; '.join(found)}")
        else:
            agreeing += 1
    print(f"{len(descriptions)} read in {seconds:.1f} s, {len(loaded)} loaded, {agreeing} agree")


if __name__ == "__main__":
    main(sys.argv[1])
