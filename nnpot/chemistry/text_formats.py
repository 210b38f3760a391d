"""XYZ files and molfiles, as people and other programs write them."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from ase.io.extxyz import read_extxyz
from ase.io.gaussian import read_gaussian_in
from rdkit import Chem, rdBase

from nnpot.chemistry.smiles import embed

ELEMENT = re.compile(r"^\s*(?:(\d+)|([A-Za-z]{1,2})\d+)(?=\s)")
"""An atomic number, or a numbered label such as C1."""
STATED = re.compile(r"\b(charge|mult|multiplicity|spin)\b[\s:=\"]*([-+]?\d[\d.]*)", re.IGNORECASE)
ENERGIES = re.compile(r"(\w*energy\w*)\s*[=:]\s*([-+]?\d+\.?\d*(?:e[-+]?\d+)?)", re.IGNORECASE)


def read_xyz(path: Path) -> Iterator[Atoms]:
    """Plain or extended XYZ. ASE parses each frame; by itself it would stop at a blank line."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for count in filter(str.strip, file):
            comment, *rows = islice(file, int(count) + 1)
            if len(rows) < int(count):
                raise ValueError(f"its last frame has {len(rows)} of {int(count)} atoms")
            stated = {key.lower(): float(value) for key, value in STATED.findall(comment)}
            if "Properties=" not in comment:
                stated |= {key: float(value) for key, value in ENERGIES.findall(comment)}
                rows = [ELEMENT.sub(lambda m: m[2] or chemical_symbols[int(m[1])], r) for r in rows]
                # In free text ASE would read every word, "charge" too, as a key that is true.
                comment = comment if "Lattice=" in comment else "\n"
            atoms = next(read_extxyz(io.StringIO("".join([count, comment, *rows])), 0))
            atoms.info.update(stated)
            yield atoms


def read_gaussian_input(path: Path) -> Atoms:
    """With the charge and multiplicity, which ASE gives only to a calculator."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        atoms = read_gaussian_in(file, attach_calculator=True)
    atoms.info.update({key: atoms.calc.parameters.get(key) for key in ("charge", "mult")})
    return atoms


def molfile_records(path: Path) -> Iterator[Chem.Mol | None]:
    """The records of an SDF or MOL file, one at a time, with None for any that is invalid."""
    lines: list[str] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in chain(file, ["$$$$"]):
            if not line.startswith("$$$$"):
                lines.append(line)
                continue
            if (text := "".join(lines)).strip():
                with rdBase.BlockLogs():
                    record = Chem.MolFromMolBlock(text, removeHs=False)
                yield record if record is not None and record.GetNumAtoms() else None
            lines = []


def record_atoms(record: Chem.Mol, notes: list[str]) -> Atoms:
    """A molfile's record in 3D with all its hydrogens. What had to be added goes into `notes`."""
    whole = Chem.AddHs(record, addCoords=True)
    if not record.GetConformer().Is3D() and _is_drawing(record):
        notes[:] = ["The file is a 2D drawing, so a 3D structure was built from it."]
        return embed(whole)
    if whole.GetNumAtoms() > record.GetNumAtoms():
        notes[:] = ["The file's implicit hydrogens were added, after its own atoms."]
    numbers = [atom.GetAtomicNum() for atom in whole.GetAtoms()]
    info = {"charge": Chem.GetFormalCharge(whole)}
    return Atoms(numbers, whole.GetConformer().GetPositions(), info=info)


def _is_drawing(molecule: Chem.Mol) -> bool:
    """A flat molecule may lie in the plane too, but it has its hydrogens, on shorter bonds."""
    positions = molecule.GetConformer().GetPositions()
    lengths: dict[bool, list[float]] = {True: [], False: []}
    for bond in molecule.GetBonds():
        ends = (bond.GetBeginAtom(), bond.GetEndAtom())
        length = np.linalg.norm(positions[ends[0].GetIdx()] - positions[ends[1].GetIdx()])
        lengths[any(end.GetAtomicNum() == 1 for end in ends)].append(float(length))
    if any(atom.GetTotalNumHs() or atom.GetDegree() > 3 for atom in molecule.GetAtoms()):
        return True
    to_hydrogen, others = lengths[True], lengths[False]
    return not (to_hydrogen and 0.9 < np.median(to_hydrogen) < min([1.15, *others]))
