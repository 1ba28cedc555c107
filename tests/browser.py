"""A real browser for the tests of pages: Debian's chromium, driven by playwright.

A test module imports the fixtures, ``from browser import chromium, visit``. axe-core is read from
the path in WHYFIT_TEST_AXE (``npm install axe-core``); without it those checks are skipped.
"""

import os
import shutil
from pathlib import Path

import pytest

PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
LOOKS = [(PHONE, "light"), (PHONE, "dark"), (DESKTOP, "light"), (DESKTOP, "dark")]

_CLIPPED = """() => {
  const edge = document.documentElement.clientWidth, found = [];
  if (document.documentElement.scrollWidth > edge) found.push("the page scrolls sideways");
  for (const one of document.querySelectorAll("body *:not(path, option, optgroup)")) {
    if (!one.checkVisibility({visibilityProperty: true})) continue;
    // What is shrunk to a pixel is there for screen readers only.
    if (one.closest("thead")?.clientWidth <= 1 || one.clientWidth === 1) continue;
    const box = one.getBoundingClientRect();
    const holdsText = one.matches("th, td, p, li, dd, dt, h1, h2, h3, label, figcaption");
    const spills = holdsText && !one.querySelector("svg") && one.scrollWidth > one.clientWidth + 1;
    if (box.width && (box.left < -1 || box.right > edge + 1 || spills))
      found.push(one.outerHTML.slice(0, 120));
  }
  return found;
}"""


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None and not os.environ.get("CI"):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(chromium):
    """``visit(url, size, theme)`` opens a tab, whose `requests` are the addresses it asked for.

    The test fails if the tab's `trouble` is not empty at the end. That gathers script errors,
    dialogs and the console, where breaches of a content security policy are told.
    """
    tabs = []

    def opened(url, size=DESKTOP, theme="light", **options):
        tab = chromium.new_page(viewport=size, color_scheme=theme, **options)
        tab.trouble, tab.requests = [], []
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda what: tab.trouble.append(str(what)))
        tab.on("request", lambda request: tab.requests.append(request.url))
        tabs.append(tab)
        tab.goto(url)
        return tab

    yield opened
    for tab in tabs:
        tab.context.close()
    assert [what for tab in tabs for what in tab.trouble] == []


def look(tab, size, theme):
    """Much cheaper than a new tab."""
    tab.set_viewport_size(size)
    tab.emulate_media(color_scheme=theme)


def unfold(tab):
    tab.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")


def clipped(tab):
    """What is shown beyond the window's sides, or spills out of its own box."""
    return tab.evaluate(_CLIPPED)


def violations(tab, *rules):
    """What axe-core finds, by all its rules or only these. It skips the test if axe is absent."""
    if not (path := os.environ.get("WHYFIT_TEST_AXE")):
        pytest.skip("needs WHYFIT_TEST_AXE, the path of axe.min.js")
    if not tab.evaluate("'axe' in window"):
        tab.evaluate(Path(path).read_text("utf-8") + ";0")  # a policy would refuse a script tag
    options = {"resultTypes": ["violations"], "preload": False}
    options |= {"runOnly": list(rules)} if rules else {}
    found = tab.evaluate("async options => (await axe.run(options)).violations", options)
    return [f"{one['id']}: {node['html'][:120]}" for one in found for node in one["nodes"]]


def tab_to(tab, selector, most=60):
    """Press Tab until the element has the focus."""
    for _ in range(most):
        tab.keyboard.press("Tab")
        if tab.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    raise AssertionError(f"The keyboard does not reach {selector}.")
