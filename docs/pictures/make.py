"""Draw the manual's pictures from its own examples: `python docs/pictures/make.py [PAGE...]`.

A picture that directly follows a Python block shows the last figure which that block draws. Those
of the app and the report are drawn with docs/app.md and docs/sharing.md, and need chromium.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[[^\]]*\]\(([^)]+)\))?", re.M | re.S)


def draw(page):
    examples = EXAMPLE.findall(page.read_text("utf-8"))
    while examples and not examples[-1][1]:
        examples.pop()
    namespace = {}
    for code, picture in examples:
        exec(code, namespace)
        if picture:
            png = io.BytesIO()
            plt.gcf().savefig(png, dpi=100, bbox_inches="tight")
            save(png, page.parent / picture)
        plt.close("all")


def draw_app():
    """A flagged order of `whyfit demo --serve`, with its cheapest change being tried."""
    from playwright.sync_api import sync_playwright

    program = Path(sys.executable).with_name("whyfit")
    command = [program, "demo", "--serve", "--port", "0", "--quiet"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(server.terminate)
        link = next(line.strip() for line in server.stdout if line.startswith("http"))
        link = os.path.expandvars(link)  # a token from the environment is not printed
        playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1400, "height": 780}, device_scale_factor=1.25)
        tab.goto(f"{link}&sort=high")
        tab.locator("tbody a").nth(12).click()
        tab.get_by_text("Try this change").click()
        tab.get_by_text("You are trying this change").wait_for()
        tab.evaluate("scrollTo(0, 0)")
        save(io.BytesIO(tab.screenshot()), DOCS / "pictures/app.png")


def draw_report():
    """The first screen of the page of `whyfit demo`."""
    from playwright.sync_api import sync_playwright

    subprocess.run([Path(sys.executable).with_name("whyfit"), "demo", "--quiet"], check=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1120, "height": 672}, device_scale_factor=1.25)
        tab.goto(Path("report.html").resolve().as_uri())
        save(io.BytesIO(tab.screenshot()), DOCS / "pictures/report.png")


def save(png, path):
    """A palette makes the file several times smaller."""
    Image.open(png).convert("RGB").quantize(128).save(path, optimize=True)


if __name__ == "__main__":
    plt.switch_backend("agg")
    every = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
    pages = [Path(name).resolve() for name in sys.argv[1:]] or every
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copy(files("whyfit") / "_cli/data/orders.csv", folder)
        for page in pages:
            draw(page)
        if DOCS / "app.md" in pages:
            draw_app()
        if DOCS / "sharing.md" in pages:
            draw_report()
