"""Each page's commands and Python blocks run in order, as a reader would type them."""

import re
import runpy
import shutil
import sys
import types
from importlib import import_module
from importlib.util import find_spec

import loopback
import pytest
from examples_in_docs import ROOT, commands_in, run_installed

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {
    page: blocks
    for page in PAGES
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
}
# .ci/try_install runs the README's, from a wheel.
COMMANDS = {page: found for page in PAGES if (found := commands_in(page)) and page.parent != ROOT}


def name(page):
    return page.name


@pytest.mark.parametrize("page", BLOCKS, ids=name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("reader")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for block in BLOCKS[page]:
        exec(compile(block, str(page), "exec"), vars(module))


@pytest.mark.parametrize("page", COMMANDS, ids=name)
def test_the_commands_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    for arguments in COMMANDS[page]:
        if arguments[0] == "sweep":
            if reason := loopback.why_not_isolated() if find_spec("ray") else "Ray is missing":
                pytest.skip(reason)
            run_installed(arguments)
        elif arguments[0] != "export" or find_spec("onnx"):
            outcome = cli(*arguments)
            assert outcome.status == 0 and outcome.out, (arguments, outcome.err)


def test_the_readme_shows_every_command():
    from upslope.cli.bandit import bandit
    from upslope.cli.main import COMMANDS

    shown = [tuple(arguments[:2]) for arguments in commands_in(ROOT / "README.md")]
    assert {first for first, _ in shown} == set(COMMANDS)
    assert {second for first, second in shown if first == "bandit"} == {
        command for command in bandit if not command.startswith("-")
    }


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, (file, anchor)


def test_the_reference_is_current_and_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    writer = runpy.run_path(ROOT / "docs" / "write_api.py")
    assert writer["page"]() == reference
    listed = re.findall(r"^### `(upslope\..*)`", reference, re.M)
    documented = [getattr(import_module(a), b) for a, _, b in (x.rpartition(".") for x in listed)]
    for package in map(import_module, writer["PUBLIC"]):
        for public in (getattr(package, name) for name in package.__all__):
            assert public in documented or not callable(public)
