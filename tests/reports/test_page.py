"""The page, in Chromium, with scripts off as in a mail viewer."""

import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from saved_runs import write_seeds, write_sweep

import upslope

NAMES = [
    "<img src=x onerror=alert(1)>",
    '"><style>*{display:none}',
    "_a $x^$ {{ 7 * 7 }} &amp;",
    "学习率很高",
    "long" * 60,
    *(f"plain {number}x" for number in range(9)),
]
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def without_network(program, folder):
    """A script that starts it in an empty network namespace, where one can be made."""
    unshare = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        return program
    script = folder / "chromium"
    script.write_text(f'#!/bin/sh\nexec {shlex.join([*unshare, program])} "$@"\n')
    script.chmod(0o755)
    return script


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    program = without_network(program, tmp_path_factory.mktemp("browser"))
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for rank, name in enumerate(NAMES):
        scores, returns = [1000 - 10 * rank + seed for seed in range(4)], np.arange(9) * (20 - rank)
        write_seeds(folder / name, scores, returns=returns, lr=rank / 100, env={"name": NAMES[0]})
    trials = [({"algo": name}, "finished", [float(k)]) for k, name in enumerate(NAMES)]
    write_sweep(folder / f"{NAMES[0]} search", trials, [1.0, 2.0, 4.0])
    samples = Path(__file__).parent / "samples"
    return upslope.report(folder, samples, out=folder / "page.html", title=NAMES[0]).out.as_uri()


@pytest.fixture
def visit(browser, address):
    def open_page(width=1200, scheme="light"):
        size = {"width": width, "height": 800}
        page = browser.new_page(viewport=size, color_scheme=scheme, java_script_enabled=False)
        page.set_default_timeout(10_000)
        page.requests = []
        page.on("request", lambda request: page.requests.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()


def test_names_stay_text_and_nothing_is_fetched(visit, address):
    page = visit()
    assert page.requests == [address]
    assert page.title() == NAMES[0]
    assert page.locator("img, script, body style").count() == 0
    section = page.locator("#comparison-1")
    assert section.locator(".scores tbody bdi").all_inner_texts()[:4] == NAMES[:4]
    assert section.locator(".verdict b").inner_text() == NAMES[0]
    assert set(section.locator("svg title").all_text_contents()) == set(NAMES)
    assert "<b>rice</b> 0.5" in page.locator(".chips li").all_inner_texts()


@pytest.mark.parametrize("width", [320, 390, 1030, 1400])
def test_nothing_spills_over_and_no_ticks_collide(visit, width):
    page = visit(width)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    spills = "all => all.filter(table => table.scrollWidth > table.parentNode.clientWidth).length"
    assert page.locator(".scores").evaluate_all(spills) == 0
    overlaps = """all => all.filter(tick => tick.nextSibling?.getBoundingClientRect
        && tick.getBoundingClientRect().right > tick.nextSibling.getBoundingClientRect().left + 1)
        .map(tick => tick.textContent)"""
    assert page.locator(".x-ticks span").evaluate_all(overlaps) == []


def test_a_curve_ends_where_its_axes_say(visit):
    chart = visit().locator("#comparison-1 .chart").first
    end = chart.locator(".line.c5 path").evaluate(
        """path => { const {x, y} = path.getPointAtLength(path.getTotalLength())
            .matrixTransform(path.getScreenCTM()); return {x, y} }"""
    )
    right = chart.locator(".x-ticks").get_by_text("40k").bounding_box()
    zero, hundred = (
        chart.locator(".y-ticks").get_by_text(text, exact=True).bounding_box()
        for text in ("0", "100")
    )
    assert end["x"] == pytest.approx(right["x"] + right["width"] / 2, abs=2)
    value = 100 * (zero["y"] + zero["height"] / 2 - end["y"]) / (zero["y"] - hundred["y"])
    assert value == pytest.approx(8 * 15, abs=1)


def test_boxes_hide_curves_and_show_rows(visit):
    section = visit().locator("#comparison-1")
    section.locator(".legend input").first.uncheck()
    assert section.locator(".line.c0:visible").count() == 0
    assert section.locator(".line.c1:visible").count() == 2
    rows = section.locator(".scores tbody tr:visible")
    assert rows.count() == 10
    section.get_by_text("Show 4 more").first.click()
    assert rows.count() == len(NAMES)


def test_the_page_follows_a_dark_theme(visit):
    def brightness(page, part):
        colour = page.evaluate(f"getComputedStyle(document.body).{part}")
        return sum(map(int, colour.strip("rgb()").split(",")))

    light, dark = visit(), visit(scheme="dark")
    assert brightness(light, "color") < 150 and brightness(light, "backgroundColor") > 600
    assert brightness(dark, "color") > 600 and brightness(dark, "backgroundColor") < 150
