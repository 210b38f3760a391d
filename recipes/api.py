"""Write docs/api.md from the public names' signatures and docstrings."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/api.md"
HEAD = """# API reference

Energies are in eV, lengths in Å and site scores in kcal/mol; OpenMM gets its own units.
`help(name)` describes each argument and attribute. `python recipes/api.py` writes this page.
"""
SHOWN = (type(None), bool, int, float, str)


def call(name, function):
    """Its signature, with no annotations."""
    parts, starred = [], False
    for own in inspect.signature(function).parameters.values():
        if own.kind is own.KEYWORD_ONLY and not starred:
            parts.append("*")
        starred |= own.kind in (own.KEYWORD_ONLY, own.VAR_POSITIONAL)
        stars = {own.VAR_POSITIONAL: "*", own.VAR_KEYWORD: "**"}.get(own.kind, "")
        default = f"={own.default!r}" if isinstance(own.default, SHOWN) else "=…"
        parts.append(stars + own.name + default * (own.default is not own.empty))
    return f"`{name}({', '.join(part for part in parts if part != 'self')})`"


def summary(thing):
    return " ".join(thing.__doc__.strip().partition("\n\n")[0].replace("``", "`").split())


def entry(name, thing):
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return f"- `{name}`\n  {summary(thing)}"
    if not dataclasses.is_dataclass(thing):
        return f"- {call(name, thing)}\n  {summary(thing)}"
    inherited = (item for kind in thing.__mro__[-2::-1] for item in vars(kind).items())
    members = {key: own for key, own in inherited if not key.startswith("_")}
    names = dict.fromkeys([*(field.name for field in dataclasses.fields(thing)), *members])
    listed = (
        call(k, members[k]) if inspect.isfunction(members.get(k)) else f"`{k}`" for k in names
    )
    return f"- `{name}`\n  {summary(thing)} It has {', '.join(listed)}."


def page():
    sections = [HEAD]
    for package in map(import_module, ("nnpot", "nnpot_ase", "nnpot_openmm")):
        names = sorted(package.__all__, key=lambda name: (name[0].isupper(), name))
        entries = (entry(name, getattr(package, name)) for name in names)
        sections.append(f"## `{package.__name__}`\n\n" + "\n".join(entries) + "\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
