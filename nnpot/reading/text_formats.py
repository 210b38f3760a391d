"""XYZ files and Gaussian input, as people and other programs write them."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ase import Atoms
from ase.data import atomic_numbers, chemical_symbols
from ase.io.extxyz import read_extxyz
from ase.io.gaussian import read_gaussian_in

from nnpot.reading.records import Record, check_size, read_lines

COUNT = re.compile(r"\s*(\d+)\s*([A-Za-z#,;].*)?$")
NUMBER = r"(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?|(?i:[-+]?nan|[-+]?inf))"
ELEMENT = re.compile(r"\s*(?:(\d+)(?:\.0*)?|([A-Za-z]{1,2})(?:[\d_(]\S*)?)(?=\s)")
"""An atomic number, a symbol, or a label such as C1."""
ROW = re.compile(rf"{ELEMENT.pattern}\s+({NUMBER})\s+({NUMBER})\s+({NUMBER})(?!\S)")
STATED = re.compile(
    r"\b((?:total_)?charge|mult|multiplicity|spin)\b[\s:=\"]*([-+]?\d+(?:\.\d+)?)([-+](?!\w))?",
    re.IGNORECASE,
)
"""The sign may follow, as in "charge 2-"."""
ENERGIES = re.compile(r"(\w*energy\w*)\s*[=:]\s*([-+]?\d+\.?\d*(?:e[-+]?\d+)?)", re.IGNORECASE)


def read_xyz(path: Path) -> Iterator[Atoms]:
    """Each frame of a plain or extended XYZ file."""
    return map(parse_xyz, xyz_records(path))


def xyz_records(path: Path) -> Iterator[Record]:
    """Each frame's comment and atoms. Blank lines may stand between frames."""
    lines = read_lines(path)
    for line in filter(str.strip, lines):
        if not (found := COUNT.match(line)):
            raise ValueError(f"the number of atoms should stand where {line.strip()[:60]!r} does")
        check_size(count := int(found[1]))
        comment, rows = next(lines, ""), []
        # An empty comment is easily lost in copying.
        if (row := ROW.match(comment)) and row[2] and row[2].capitalize() in atomic_numbers:
            comment, rows = "\n", [comment]
        rows += islice(filter(str.strip, lines), count - len(rows))
        if len(rows) < count:
            raise ValueError(f"its last frame has {len(rows)} of {count} atoms")
        yield Record(".xyz", "" if "=" in comment else comment.strip(), [comment, *rows])


def parse_xyz(record: Record) -> Atoms:
    """With the charge, spin and energies that its comment states."""
    comment, *rows = record.lines
    stated = {
        key.lower(): -abs(float(value)) if sign == "-" else float(value)
        for key, value, sign in STATED.findall(comment.replace("−", "-"))
    }
    if "Properties=" not in comment:
        stated |= {key: float(value) for key, value in ENERGIES.findall(comment)}
        rows = [*map(_plain_row, rows)]
        # In free text ASE would read every word, "charge" too, as a key that is true.
        comment = comment if "Lattice=" in comment else "\n"
    elif "Properties=species" in comment:
        rows = [
            _symbol(at) + row[at.end() :] if (at := ELEMENT.match(row)) else row for row in rows
        ]
    atoms = next(read_extxyz(io.StringIO("".join([f"{len(rows)}\n", comment, *rows])), 0))
    atoms.info.update(stated)
    return atoms


def read_gaussian_input(path: Path) -> Atoms:
    """With the charge and multiplicity, which ASE gives only to a calculator."""
    atoms = read_gaussian_in(io.StringIO("".join(read_lines(path))), attach_calculator=True)
    atoms.info.update({key: atoms.calc.parameters.get(key) for key in ("charge", "mult")})
    return atoms


def _plain_row(row: str) -> str:
    if not (found := ROW.match(row)):
        raise ValueError(
            f"{row.strip()[:60]!r} is not an element and three numbers with decimal points"
        )
    return f"{_symbol(found)} {' '.join(found.groups()[2:]).lower().replace('d', 'e')}\n"


def _symbol(found: re.Match[str]) -> str:
    if found[1] and int(found[1]) < len(chemical_symbols):
        return chemical_symbols[int(found[1])]
    if (symbol := (found[2] or "").capitalize()) not in atomic_numbers:
        raise ValueError(f"{found[1] or found[2]!r} is not an element")
    return symbol
