"""The manual says what the product has."""

import inspect
import re

import streamlm
from manual.examples import PAGES, ROOT
from tools import commands


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_command_reference_is_current():
    assert commands.PAGE.read_text() == commands.reference(), "run `python -m tools.commands`"


def test_the_python_page_has_every_name_and_argument():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in streamlm.__all__ if not re.search(rf"`(streamlm\.)?{name}\b", page)] == []
    for name, method in inspect.getmembers(streamlm.Model, inspect.isfunction):
        if not name.startswith("_"):
            shown = re.search(rf"`{name}\((.*?)\)`", page)
            assert shown, name
            arguments = inspect.signature(method).parameters.values()
            named = {argument.name for argument in arguments if argument.kind != argument.VAR_KEYWORD}
            assert named - {"self", "smoothing", *re.findall(r"\w+", shown[1])} == set(), name
