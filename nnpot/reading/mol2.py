"""MOL2 files with SYBYL, GAFF or Amber types, a molecule at a time.

mdtraj reads one molecule of a file and no charge, and RDKit only one program's types.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import mdtraj
import numpy as np

from nnpot.reading.elements import MISTAKEN, element_by_name
from nnpot.reading.named import Frame
from nnpot.reading.records import Record, check_size, read_lines
from nnpot.units import ANGSTROM_PER_NM

MARK = "@<TRIPOS>"
ROUNDING = 0.05
"""Of a sum of partial charges."""


def mol2_records(path: Path) -> Iterator[Record]:
    """Each molecule, without comments."""
    lines: list[str] = []
    for line in chain(read_lines(path), [f"{MARK}MOLECULE"]):
        if line.strip().upper() == f"{MARK}MOLECULE":
            if len(lines) > 1:
                yield Record(".mol2", lines[1].strip().strip("*"), lines)
            lines = [line]
        elif len(lines) == 1 or (lines and not line.lstrip().startswith("#")):
            lines.append(line)


def mol2_names(record: Record) -> mdtraj.Trajectory:
    """With the formal charges that Open Babel writes."""
    sections, topology = _sections(record), mdtraj.Topology()
    formal, serial = {}, ""
    for key, value, *_ in sections["UNITY_ATOM_ATTR"]:
        if key == "charge":
            formal[serial] = int(value)
        elif key.isdigit():
            serial = key
    molecules, atoms, last = topology.add_chain(), {}, None
    for serial, name, _, _, _, kind, *rest in sections["ATOM"]:
        number, label = [*rest, "1"][0], [*rest[1:], "MOL"][0]
        if (number, label) != last:
            # The residue's number is commonly appended to its name, as in HIS12.
            short = re.sub(r"^(\w{3})\d+$", r"\1", label)
            own = int(label[len(short) :] or number)
            residue, last = topology.add_residue(short, molecules, resSeq=own), (number, label)
        atoms[serial] = topology.add_atom(
            name, _element(kind), residue, formal_charge=formal.get(serial)
        )
    for _, first, second, *_ in sections["BOND"]:
        topology.add_bond(atoms[first], atoms[second])
    return mdtraj.Trajectory(mol2_frame(record).positions / ANGSTROM_PER_NM, topology)


def mol2_frame(record: Record) -> Frame:
    """The same atoms on other bonds are another molecule."""
    sections = _sections(record)
    atoms = sections["ATOM"]
    identity = [_element(row[5]) for row in atoms], {frozenset(b[1:3]) for b in sections["BOND"]}
    return Frame(identity, np.array([row[2:5] for row in atoms], dtype=float), np.zeros(6))


def mol2_charge(record: Record) -> int | None:
    """The sum of the partial charges, where it tells: many programs make it zero for an ion."""
    sections = _sections(record)
    total = sum(float(row[8]) for row in sections["ATOM"] if len(row) > 8)
    tells = not any(row[0].upper() in ("GASTEIGER", "NO_CHARGES") for row in sections["MOLECULE"])
    return (round(total) or None) if tells and abs(total - round(total)) < ROUNDING else None


def _sections(record: Record) -> dict[str, list[list[str]]]:
    """The words on each line of each section, without the molecule's name."""
    sections: dict[str, list[list[str]]] = defaultdict(list)
    rows = sections["MOLECULE"]
    for words in filter(None, map(str.split, record.lines[2:])):
        if words[0].upper().startswith(MARK):
            rows = sections[words[0][len(MARK) :].upper()]
        else:
            rows.append(words)
    header, atoms = sections["MOLECULE"], sections["ATOM"]
    count = int(header[0][0]) if header and header[0][0].isdigit() else len(atoms)
    check_size(count)
    if not atoms or count != len(atoms):
        raise ValueError(f"the molecule has {len(atoms)} of {count} atoms")
    for row in (row for row in atoms if len(row) < 6):
        raise ValueError(f"{' '.join(row)!r} is not a number, a name, x, y, z and a type")
    return sections


def _element(kind: str) -> mdtraj.element.Element:
    symbol = kind.partition(".")[0]
    is_symbol = "." in kind or symbol.upper() in MISTAKEN
    return element_by_name(symbol.capitalize() if is_symbol else symbol)
