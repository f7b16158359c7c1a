"""The report of a network with repeated blocks, as a reader uses it in Chromium."""

import re
import shutil

import numpy as np
import pytest

import msir as ms
from msir import nn, ops

pytestmark = pytest.mark.slow

BLOCKS = 24
"""Enough for `loop-outline` to compile them as one function."""
HOSTILE = "\"><img src=x onerror=alert(1)>'"


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.an_expanding_layer_with_a_long_name, self.down = nn.Dense(8, 16), nn.Dense(16, 8)

    def construct(self, x):
        hidden = ops.tanh(self.an_expanding_layer_with_a_long_name(x - x.mean(0)))
        return x + self.down(hidden)


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.blocks = nn.SequentialCell([Block() for _ in range(BLOCKS)])
        setattr(self, HOSTILE, nn.SequentialCell(nn.Dense(8, 3), nn.ReLU()))

    def construct(self, x):
        features = self.blocks(x)
        return getattr(self, HOSTILE)(features)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    ms.jit(Net()).lower(ms.Tensor(np.ones((4, 8), np.float32))).report(path, timed=True)
    return path


@pytest.fixture
def page(browser, report):
    page, errors = browser.new_page(viewport={"width": 1400, "height": 800}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(report.as_uri())
    yield page
    page.close()
    assert not errors


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def blocks_in(lines):
    return {int(number) for number in re.findall(r"%blocks\.(\d+)\.an_exp", "".join(lines))}


def test_a_click_lights_one_block_and_the_reader_chooses_which(page):
    page.locator("#Source [data-from]", has_text="hidden = ").click()
    assert blocks_in(texts(page, "#ge .lit")) == {0}
    page.select_option("#instances select", label="Net.blocks.17")
    assert blocks_in(texts(page, "#ge .lit")) == {17}
    page.locator("#Source [data-from]", has_text="self.down(hidden)").click()
    assert "%blocks.17.down.weight" in "".join(texts(page, "#ge .lit"))
    page.locator("#Source [data-from]", has_text="hidden = ").click()
    page.select_option("#instances select", label=f"all {BLOCKS} Cells")
    assert blocks_in(texts(page, "#ge .lit")) == set(range(BLOCKS))


def test_a_click_on_an_op_leads_to_its_line_and_its_picture(page):
    page.locator("#ge [data-from]", has_text="%hidden_5 = ").click()
    assert blocks_in(texts(page, "#ge .lit")) == {5}
    assert ["hidden = " in text for text in texts(page, "#Source .lit")] == [True]
    page.click("nav [value=graph]")
    assert page.get_attribute("[data-view]:visible", "data-view") == "Net.blocks.5"
    assert "Tanh" in "".join(texts(page, "#graph .lit:visible"))


def test_the_reader_chooses_columns_and_no_line_is_cut(page):
    overflowing = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length"
    page.uncheck("#columns [value=loop]")
    page.check("#columns [value=LLVM]")
    assert texts(page, "article:visible h2") == ["Source", "ge", "LLVM"]
    assert page.locator(".scrolls:visible").evaluate_all(overflowing) == 0
    page.uncheck("#wrap")
    assert page.locator(".scrolls:visible").evaluate_all(overflowing) > 0


def test_the_graph_opens_cell_by_cell_and_zooms(page):
    page.click("nav [value=graph]")
    assert texts(page, ".cell:visible text:first-of-type") == ["Net.blocks", f"Net.{HOSTILE}"]
    assert page.locator("img").count() == 0
    page.click("g[data-opens='Net.blocks']")
    assert page.locator(".cell:visible").count() == BLOCKS
    picture = page.locator(".graph:visible")
    height = picture.bounding_box()["height"]
    page.get_by_label("Zoom in").click()
    assert picture.bounding_box()["height"] == pytest.approx(height * 1.25, rel=0.01)
    page.click("#zoom [value=fit]")
    assert picture.bounding_box()["height"] < 800 < height
    page.locator(".trail:visible button", has_text="Net").click()
    assert page.locator(".cell:visible").count() == 2


def test_no_name_is_clipped(page):
    page.click("nav [value=graph]")
    page.uncheck("#grouped")
    assert "blocks.23.an_expanding_layer_with_a_long_name.weight" in texts(page, ".flat text")
    spills = "t => t.getBBox().width > t.parentNode.querySelector('rect').getBBox().width"
    assert page.locator(".flat text").evaluate_all(f"all => all.filter({spills}).length") == 0


def test_search_steps_through_matches_and_opens_their_pictures(page):
    page.fill("#finder input", "ge.tanh")
    page.press("#finder input", "Shift+Enter")
    assert page.text_content("#finder output") == f"{BLOCKS} of {BLOCKS}"
    assert f"%hidden_{BLOCKS - 1} = " in page.text_content(".current")
    page.wait_for_function(
        "() => document.querySelector('.current').getBoundingClientRect().top < 800"
    )
    page.click("nav [value=graph]")
    assert page.text_content("#finder output") == "no match"
    page.fill("#finder input", "blocks.9.down.weight")
    assert page.get_attribute("[data-view]:visible", "data-view") == "Net.blocks.9"


def test_the_times_of_each_block_add_up_to_those_of_the_stack(page):
    assert "func.call @layer" in page.text_content("#loop")
    page.click("nav [value=time]")
    stack = page.locator("details:has(> [data-cell='Net.blocks'])")
    whole = float(stack.locator("> summary").text_content().split()[0])
    parts = [
        float(text.split()[0]) for text in stack.locator("> details > summary").all_text_contents()
    ]
    assert len(parts) == BLOCKS and sum(parts) == pytest.approx(whole, abs=0.05 * (BLOCKS + 1))
    page.click("summary[data-cell='Net.blocks.1']")
    assert blocks_in(texts(page, "#ge .lit")) == {1}
