"""Redraw the tutorial's figures by running its code: `python docs/draw_figures.py`."""

import re
from contextlib import chdir
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).resolve().parent


def run_tutorial(folder):
    """Run the page's Python blocks in `folder`, and return the names that they define."""
    page, names = DOCS / "tutorial.md", {}
    with chdir(folder):
        for block in re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M):
            exec(compile(block, str(page), "exec"), names)
    return names


if __name__ == "__main__":
    run_tutorial(DOCS / "figures")
    for path in (DOCS / "figures").glob("*.png"):
        with Image.open(path) as image:  # a palette makes the file a third of the size
            small = image.convert("RGB").quantize(256, dither=Image.Dither.NONE)
        small.save(path, optimize=True)
