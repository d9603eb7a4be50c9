"""Every Python example of the manual runs, each page in one namespace and an empty folder."""

import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(<!-- needs: (?:gpu|mpi) -->\s*)?^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    """The blocks that any machine can run, padded so that a traceback gives the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(2)) + block[2]
        for block in BLOCK.finditer(text)
        if not block[1]
    ]


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if examples(page)]


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    for source in examples(page):
        exec(compile(source, page, "exec"), namespace)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def test_blocks_for_other_hardware_are_left_out(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- needs: gpu -->\n```python\na\n```\n```sh\nb\n```\n```python\nc\n```\n")
    assert examples(page) == ["\n" * 8 + "c\n"]
