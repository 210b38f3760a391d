"""The manual agrees with the product: its commands parse, its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
import typer.main

from nnpot.cli.main import EXAMPLES, app

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
COMMANDS = typer.main.get_command(app).commands


def typed_commands():
    blocks = [b for text in PAGES.values() for b in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)]
    helps = [EXAMPLES, *(command.help for command in COMMANDS.values())]
    text = "\n".join(blocks + helps).replace("\\\n", " ")
    return sorted(set(re.findall(r"(?:^ *|&& |-m |Example: )nnpot (\w.*)", text, re.MULTILINE)))


@pytest.mark.parametrize("line", typed_commands())
def test_each_command_parses(line):
    name, *arguments = shlex.split(line.partition("|")[0], comments=True)
    assert COMMANDS[name].make_context(name, arguments).params


def test_every_command_gives_an_example_and_json():
    for name, command in COMMANDS.items():
        assert f"Example: nnpot {name}" in command.help
        assert any("--json" in option.opts for option in command.params), name


def test_links_lead_to_a_file_and_a_heading():
    broken = []
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]
            if not target.exists() or (anchor and anchor not in slugs):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_api_reference_is_current():
    """If not, run recipes/api.py."""
    assert runpy.run_path(str(ROOT / "recipes/api.py"))["page"]() == PAGES[ROOT / "docs/api.md"]
