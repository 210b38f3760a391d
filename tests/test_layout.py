"""Imports run one way."""

import ast
from pathlib import Path

import nnpot

LEVELS = [
    {"errors"},
    {"files", "lazy", "progress", "units"},
    {"chemistry", "workers"},
    {"models"},
    {"runtime"},
    {"external", "reading"},
    {"dynamics"},
    {"analysis", "training"},
    {"report", "simulation"},
    {"cli"},
]
RANK = {name: rank for rank, names in enumerate(LEVELS) for name in names}


def imported(path):
    """The dotted name of each thing that a file imports, at any depth."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                yield f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")


def test_the_core_imports_only_what_lies_below_and_no_engine():
    root, offences = Path(nnpot.__file__).parent, []
    for path in set(root.rglob("*.py")) - set(root.glob("__*__.py")):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for top, *rest in imported(path):
            upward = top == "nnpot" and rest[0] != own and RANK[rest[0]] >= RANK[own]
            if upward or top in ("openmm", "nnpot_ase", "nnpot_openmm"):
                offences.append(f"{path.relative_to(root)} imports {'.'.join([top, *rest])}")
    assert offences == []
