"""Imports run one way."""

import ast
from pathlib import Path

import nnpot

LEVELS = [
    {"errors", "files", "lazy", "progress", "units"},
    {"chemistry", "workers"},
    {"models"},
    {"runtime"},
    {"external"},
    {"dynamics"},
    {"analysis", "training"},
    {"report", "simulation"},
    {"cli"},
]
RANK = {name: rank for rank, names in enumerate(LEVELS) for name in names}


def test_the_core_imports_only_what_lies_below_and_no_engine():
    root, offences = Path(nnpot.__file__).parent, []
    for path in root.glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                top, *rest = getattr(node, "module", node.names[0].name).split(".")
                own, other = path.parent.name, rest[0] if rest else node.names[0].name
                upward = top == "nnpot" and other != own and RANK[other] >= RANK[own]
                if upward or top in ("openmm", "nnpot_ase", "nnpot_openmm"):
                    offences.append(f"{path.relative_to(root)}:{node.lineno}")
    assert offences == []
