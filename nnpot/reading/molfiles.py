"""SDF and MOL files: drawings or structures, with or without their hydrogens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from ase import Atoms
from rdkit import Chem, rdBase

from nnpot.chemistry.completeness import is_drawing, is_flat
from nnpot.chemistry.graph import Graph
from nnpot.errors import InputError
from nnpot.reading.records import Record, read_lines

MOLFILES = (".sdf", ".sd", ".mol", ".mdl")
COUNTS = re.compile(r"[ \d]{6,}V[23]000\s*$")
ATOM = re.compile(r"^([-\d. ]{30} )([A-Za-z]{1,2})(?= )", re.MULTILINE)
HEADER = 3
"""Lines before the counts: the name, the program and a comment."""


def molfile_records(path: Path) -> Iterator[Record]:
    """The records, also of MOL files that were joined without ``$$$$``."""
    lines: list[str] = []
    counts = None
    for line in chain(read_lines(path), ["$$$$"]):
        if line.startswith("$$$$"):
            if any(map(str.strip, lines)):
                yield _record(lines, counts)
            lines, counts = [], None
            continue
        if COUNTS.match(line):
            if counts is not None:
                yield _record(lines[:-HEADER], counts)
                lines = lines[-HEADER:]
            counts = len(lines)
        lines.append(line)


def parse_molfile(record: Record) -> Chem.Mol:
    """The molecule with the hydrogens that are written, and its coordinates."""
    text = ATOM.sub(lambda found: found[1] + found[2].capitalize(), "".join(record.lines))
    with rdBase.BlockLogs():
        molecule = Chem.MolFromMolBlock(text, removeHs=False)
        if molecule is not None and molecule.GetNumAtoms():
            if any(bond.HasQuery() for bond in molecule.GetBonds()):
                raise InputError("The record is a search pattern. Give each bond one order.")
            return molecule
        raw = Chem.MolFromMolBlock(text, sanitize=False, removeHs=False)
        problems = () if raw is None else Chem.DetectChemistryProblems(raw)
    cause = "its atoms and bonds are missing, cut short or out of their columns"
    cause = problems[0].Message().strip() if problems else cause
    raise InputError(f"The record is not a valid molecule: {cause}. Correct it, or leave it out.")


def is_sketch(molecule: Chem.Mol) -> bool:
    """Whether the coordinates are a drawing. Programs mark some of those as 3D."""
    graph, conformer = Graph.from_rdkit(molecule), molecule.GetConformer()
    positions = conformer.GetPositions()
    if not is_flat(positions):
        return False
    if is_drawing(graph.numbers, positions) or graph.degrees.max() > 3:
        return True
    lengths, to_hydrogen = graph.lengths(positions), (graph.numbers[graph.bonds] == 1).any(axis=1)
    # A flat molecule may lie in the plane too, but it has its hydrogens, on shorter bonds.
    if any(atom.GetTotalNumHs() for atom in molecule.GetAtoms()):
        return True
    if not to_hydrogen.any():
        return not conformer.Is3D()
    longest = 1.65 if conformer.Is3D() else 1.15
    return not 0.9 < np.median(lengths[to_hydrogen]) < min([longest, *lengths[~to_hydrogen]])


def with_hydrogens(molecule: Chem.Mol) -> Atoms:
    """A 3D record, with any implicit hydrogens placed after its own atoms."""
    whole = Chem.AddHs(molecule, addCoords=True)
    numbers = [atom.GetAtomicNum() for atom in whole.GetAtoms()]
    info = {"charge": Chem.GetFormalCharge(whole)}
    return Atoms(numbers, whole.GetConformer().GetPositions(), info=info)


def _record(lines: list[str], counts: int | None) -> Record:
    """Editors add and drop blank lines, so the header is counted back from the counts."""
    if counts is not None:
        header = ["\n"] * HEADER + lines[:counts]
        # Of a header that is cut short, the blank lines are the ones that went.
        header = header[-HEADER:] if counts >= HEADER else _refilled(lines[:counts])
        lines = header + lines[counts:]
    return Record(".sdf", lines[0].strip(), lines)


def _refilled(header: list[str]) -> list[str]:
    program = [line for line in header if re.match(r".{20}[23]D", line)]
    name = [line for line in header if line.strip() and line not in program]
    return [*(name or ["\n"])[:1], *(program or ["\n"])[:1], "\n"]
