import ast
import re
import runpy
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import msir as ms

NASTY = '</script><img src=x onerror=alert(1)> "]; evil -> node \\ $title \'\'\' """\nimport os'
NET = f"""from msir import Parameter, Tensor, ops
W = Parameter(Tensor([1.0] * 8), name={NASTY!r})
def scale(x):
    return x * W
def net(x):
    product = x @ x
    print({NASTY!r})
    grown = ops.exp(scale(product))
    return grown.sum(0) @ product
"""
FLAGS = "--entry", "net", "--arg", "tensor<8x8xf32>"


class Page(HTMLParser):
    """The tags of a page, and the text and origins of the marked elements under each id."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.marked, self._open = [], {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append(tag)
        if "id" in attributes:
            self._part = self.marked.setdefault(attributes["id"], [])
        if "data-from" in attributes:
            self._part.append([attributes["data-from"].split(), ""])
            self._open = tag

    def handle_endtag(self, tag):
        self._open = None if tag == self._open else self._open

    def handle_data(self, data):
        if self._open:
            self._part[-1][1] += data

    def became(self, source, part):
        (origin,) = next(origins for origins, text in self.marked["Source"] if source in text)
        return "\n".join(text for origins, text in self.marked[part] if origin in origins)


@pytest.fixture
def script(command, tmp_path):
    path = tmp_path / "<b>net&\n.py"
    path.write_text(NET)
    return path


@pytest.fixture
def html(command, script):
    np.save("x.npy", np.zeros((8, 8), np.float32))
    command("ms-opt", script, *FLAGS, "--run", "--input", "x.npy", "--report", "out.html")
    return Path("out.html").read_text(encoding="utf-8")


def test_a_line_leads_to_what_it_became_at_every_stage(html):
    page = Page(html)
    for part, words in {
        "pyfront": '"exp"',
        "ge": "ge.Exp",
        "loop": "loop.exp",
        "NumPy": " exp(",
        "LLVM": "define",
        "graph": "Exp",
        "time": "µs",
    }.items():
        assert words in page.became("grown =", part), part
        assert part in ("LLVM", "time") or words not in page.became("product =", part), part
    assert page.became("product =", "LLVM") not in ("", page.became("grown =", "LLVM"))
    assert "ge.Mul" in page.became("x * W", "ge") and "ge.Mul" in page.became("grown =", "ge")
    loops = page.became("product =", "loop")
    assert re.search(r"loop.load %x[.\w]*\[%\d", loops) and "%_" not in loops
    assert "memref<8x8xf32>: 256 B" in page.became("product =", "memory")
    assert re.search(
        r"<summary>ge-decompose .*?<del>- +%\w+ = ge.MatMul.*?<ins>\+ +%\w+ = ge.Contract", html
    )


def test_users_strings_stay_text(html, command, script):
    page = Page(html)
    assert page.tags.count("script") == 1 and not {"img", "link", "iframe", "a"} & set(page.tags)
    assert "onerror=alert(1)" in page.became("print(", "ge")
    python = command("ms-opt", script, *FLAGS, "-t", "numpy").out
    assert not any(
        isinstance(node, ast.Import) and node.names[0].name == "os"
        for node in ast.walk(ast.parse(python))
    )
    assert NASTY in [
        node.value for node in ast.walk(ast.parse(python)) if isinstance(node, ast.Constant)
    ]
    assert "evil" not in command("ms-opt", script, *FLAGS, "-t", "llvm").out
    dot = command("ms-opt", script, *FLAGS, "-t", "dot").out
    assert "evil" in dot and "evil" not in re.sub(r'"(?:[^"\\\n]|\\.)*"', "", dot)


def test_ir_text_is_its_own_source_and_cannot_quote_other_files(opt):
    Path("secret.txt").write_text("hidden words")
    opt(
        'func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n%y = ge.Sin(x = %x) : tensor<2xf32>\nfunc.return %y : tensor<2xf32> loc("secret.txt":1:1)\n}',
        "--report",
        "out.html",
    )
    html = Path("out.html").read_text(encoding="utf-8")
    assert "loop.sin" in Page(html).became("ge.Sin", "loop") and "hidden words" not in html


def test_a_lowered_function_reports_and_displays(script):
    lowered = ms.jit(runpy.run_path(str(script))["net"]).lower(ms.ops.ones((8, 8)))
    lowered.report("out.html")
    html = Path("out.html").read_text(encoding="utf-8")
    assert "ge.Exp" in Page(html).became("grown =", "ge") and not Page(html).marked["time"]
    assert (
        unescape(
            re.fullmatch(
                r'<iframe sandbox="allow-scripts"[^>]* srcdoc="([^"]*)"></iframe>',
                lowered._repr_html_(),
            )[1]
        )
        == html
    )
