"""`ingot print --format html`, in headless Chromium, and what Graphviz makes of `--format dot`."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import torch
from playwright.sync_api import sync_playwright
from torch import nn

import harness


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Opens a model's page, which must raise no error and ask for no other file."""
    page, faults, path = browser.new_page(viewport={"width": 1400, "height": 800}), [], tmp_path / "page.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def open_page(*arguments, **options):
        harness.ingot("print", *arguments, "--format", "html", "-o", path, **options)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not faults


def test_a_diff_leads_to_the_changed_node(browser, tmp_path):
    paths = [
        harness.save(harness.export(f, torch.ones(2)), tmp_path / f"{i}.pt2")
        for i, f in enumerate([lambda x: x.exp().sin(), lambda x: x.exp().cos()])
    ]
    harness.ingot("diff", *paths, "--format", "html", "-o", tmp_path / "diff.html", status=1)
    page = browser.new_page()
    page.goto((tmp_path / "diff.html").as_uri())
    assert boxes(page, ".differs") == ["cos"]
    page.click("#kernels .row")
    assert boxes(page, ".chosen") == ["cos"]
    assert "operator: aten.sin.default -> aten.cos.default" in page.text_content("#code")
    page.close()


def boxes(page, kind=":not(.outside)"):
    return page.locator(f".box{kind} text:first-of-type").all_text_contents()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(32, 32)

    def forward(self, x):
        return x + self.layer(x).tanh()


def test_panes_lead_from_a_source_line_to_code(show, tmp_path):
    model = harness.save(
        harness.export(nn.Sequential(Block(), Block()), torch.ones(8, 32)), tmp_path / "m.pt2"
    )
    profile = harness.ingot("bench", model, "--profile", "--json", "--runs", 3).stdout
    page = show(model, "--profile", "-", input=profile)
    assert boxes(page) == ["input", "0", "1", "output"]
    assert "rgb" in page.locator(".box.group rect").first.get_attribute("style")
    page.locator(".box.group").last.click()
    assert boxes(page) == ["linear_1", "tanh_1", "add_1"]

    page.locator("#source .row", has_text="self.layer(x).tanh()").click()
    page.locator("#siblings .row", has_text="tanh_1").click()
    assert boxes(page, ".chosen") == ["tanh_1"]
    label, kernel = (json.loads(profile)["steps"][1][key] for key in ("label", "kernel"))
    assert page.locator("#kernels .chosen span").all_text_contents()[:2] == [label, kernel]
    assert "tanh" in page.text_content("#code")
    page.click("#show-code")
    assert f"{kernel}:" in page.text_content("#code")

    other = profile.replace(label, "conv")
    assert (
        "is it of this model"
        in harness.ingot("print", model, "--format", "html", "--profile", "-", input=other, status=1).stderr
    )


def test_a_graph_of_5000_nodes_is_drawn_a_level_at_a_time(show):
    calls = "".join(
        f'    v{i + 1}: "f32[4]" = torch.ops.lib.step.default(v{i}, v{i // 2})\n' for i in range(5000)
    )
    page = show("-", input=f'def forward(self, v0: "f32[4]"):\n{calls}    return v5000\n')
    assert "does not compile" in page.text_content("#kernels")
    page.fill("#search", "v4321")
    page.press("#search", "Enter")
    assert boxes(page, ".chosen") == ["v4321"]
    page.fill("#search", "step")
    assert page.locator("*").count() < 1500


MARKUP = "</script><img src=x><b>&amp;\\N"
MARKED_UP = f"""\
def forward(self, x: "f32[4]"):
    # File: {MARKUP}.py:1 in forward, code: {MARKUP}
    # ingot: module {json.dumps(MARKUP)}
    a = torch.ops[{json.dumps(MARKUP)}](x)
    b = torch.ops.aten.neg.default(a)
    return b
"""


@pytest.mark.parametrize("environment", [None, {"PATH": ""}], ids=["graphviz", "plain"])
def test_names_and_source_stay_text_in_the_page(show, environment):
    page = show("-", input=MARKED_UP, env=environment)
    assert boxes(page) == ["x", MARKUP, "output"]
    page.locator("#source .row").click()
    assert MARKUP in page.text_content("#source .row")
    assert MARKUP in page.text_content("#node")
    assert page.locator("img, b").count() == 0


def test_names_stay_text_in_dot():
    dot = harness.ingot("print", "-", "--format", "dot", input=MARKED_UP).stdout
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, text=True, check=True).stdout
    assert MARKUP in [element.text for element in ElementTree.fromstring(svg).iter()]
