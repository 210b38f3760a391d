"""PDB files, a model at a time and each with its own box.

mdtraj reads all models at once and gives them one box, so here it names the atoms of the first.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import mdtraj
import numpy as np

from nnpot.reading.named import Frame, load_lines
from nnpot.reading.records import MAX_INPUT_ATOMS, Record, check_size, read_lines

ATOM = ("ATOM", "HETATM")
BOX_COLUMNS = ((6, 15), (15, 24), (24, 33), (33, 40), (40, 47), (47, 54))
CHARGE = re.compile(r"\d[-+]|[-+]\d")
ORGANIC = re.compile(r"C[ADEFMS]|N[ABDEHOP]|H[EFGOS]|O[GS]|P[AB]|S[BG]", re.IGNORECASE)
"""In a molecule, these name an atom of the first letter's element, and no metal or noble gas."""


def pdb_records(path: Path) -> Iterator[Record]:
    """Each model that has atoms, after the last CRYST1 line until its end."""
    lines: list[str] = []
    name, box, n_atoms = "", "", 0
    for line in chain(read_lines(path), ["END"]):
        if n_atoms and line.startswith(("END", "MODEL")):
            yield Record(".pdb", name, [box, *lines])
            lines, name, n_atoms = [], "", 0
        elif line.startswith(ATOM):
            lines.append(line)
            if (n_atoms := n_atoms + 1) > MAX_INPUT_ATOMS:
                check_size(n_atoms)
        elif n_atoms and line.startswith(("TER", "CONECT")):
            lines.append(line)
        elif line.startswith("CRYST1"):
            box = line
        elif line.startswith("COMPND"):
            name = line[10:].strip()


def pdb_names(record: Record) -> mdtraj.Trajectory:
    """The model as mdtraj reads it."""
    sizes = Counter(line[17:27] for line in record.lines if line.startswith(ATOM))
    lines = [
        _tidied(line, sizes[line[17:27]] > 1) if line.startswith(ATOM) else line
        for line in record.lines
    ]
    return load_lines(lines, mdtraj.load_pdb, ".pdb")


def pdb_frame(record: Record) -> Frame:
    """A disordered atom is at its first location."""
    box, atoms, seen = record.lines[0], [], set()
    for line in record.lines:
        if line.startswith(ATOM):
            if line[16:17] != " ":
                if (key := line[12:16] + line[21:27]) in seen:
                    continue
                seen.add(key)
            atoms.append(line)
    positions = np.array([(line[30:38], line[38:46], line[46:54]) for line in atoms], dtype=float)
    cell = [box[start:end].strip() or "0" for start, end in BOX_COLUMNS]
    identity = [line[76:78].strip() or line[12:16] for line in atoms]
    return Frame(identity, positions, np.array(cell, dtype=float))


def _tidied(line: str, in_molecule: bool) -> str:
    line = line.rstrip().ljust(80)
    element = line[76:78] if line[76:78].strip().isalpha() else ""
    # Old files have a line number where the element and the charge now stand.
    charge = line[78:80] if CHARGE.match(line[78:80]) or (element and line[78] == " ") else ""
    if not element and in_molecule and ORGANIC.match(line[12:14]):
        element = line[12]
    return f"{line[:76]}{element:>2}{charge}\n"
