"""Draw the manual's pictures from its own examples: `python docs/pictures/make.py [PAGE...]`.

A picture that directly follows a Python block shows the last figure which that block draws.
"""

import contextlib
import io
import re
import shutil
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
            # A palette makes the file several times smaller.
            Image.open(png).convert("RGB").quantize(128).save(page.parent / picture, optimize=True)
        plt.close("all")


if __name__ == "__main__":
    plt.switch_backend("agg")
    every = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
    pages = [Path(name).resolve() for name in sys.argv[1:]] or every
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copy(files("whyfit") / "_cli/data/orders.csv", folder)
        for page in pages:
            draw(page)
