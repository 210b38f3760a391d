"""The scripts in examples/ and the Python in the docs run as they stand."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in path.read_text(encoding="utf-8")
]
pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, capsys):
    runpy.run_path(str(script))
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) > 4
    assert "nan" not in printed.lower()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    exec("".join(blocks), {})
    assert capsys.readouterr().out
