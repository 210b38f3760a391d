"""Separate molecules of any kind of input as checked ``Atoms``, each with its total charge."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial
from typing import TypeAlias

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms

from nnpot.analysis.library import Entry, read_entries
from nnpot.analysis.source import Reading, open_source
from nnpot.chemistry.electrons import agreed_charge, check_singlet, stated_charge
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.progress import Progress
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_composition, check_contacts
from nnpot.runtime.search import batch_pairs
from nnpot.workers.sharing import Workers

Molecule: TypeAlias = str | os.PathLike[str] | Atoms
Molecules: TypeAlias = Molecule | Iterable[Molecule]


def listed(molecules: Molecules) -> list[Molecule]:
    """One molecule or many, as a list."""
    if isinstance(molecules, str | os.PathLike | Atoms) or not isinstance(molecules, Iterable):
        molecules = [molecules]
    found = list(molecules)
    if not found:
        raise InputError("There are no molecules. Give SMILES, files or Atoms.")
    for index, molecule in enumerate(found):
        if not isinstance(molecule, str | os.PathLike | Atoms):
            raise InputError(
                f"Molecule {index} is a {type(molecule).__name__}. Give SMILES, a file or Atoms."
            )
    return found


def read_structures(
    molecules: list[Molecule], model: Model | None, charge: int | None, progress: Progress
) -> list[Atoms]:
    """New ``Atoms`` for each one given, each SMILES, each line of a list and each record."""
    entries: list[Entry | Atoms] = []
    for molecule in molecules:
        entries += (
            [molecule.copy()]
            if isinstance(molecule, Atoms)
            else read_entries([os.fspath(molecule)])
        )
    structures: list[Atoms] = []
    # Building conformers takes longer than a GPU needs to relax them.
    with Workers() as workers:
        for atoms in workers.map(partial(_structure, model, charge), enumerate(entries)):
            structures.append(atoms)
            progress("Reading molecules", len(structures), len(entries))
    return structures


def frozen_atoms(atoms: Atoms) -> np.ndarray:
    """[atoms] True for those that a constraint fixes."""
    frozen = np.zeros(len(atoms), dtype=bool)
    for constraint in atoms.constraints:
        if not isinstance(constraint, FixAtoms):
            raise InputError(
                f"Of ASE's constraints only FixAtoms is kept, and not {type(constraint).__name__}. "
                "Remove it, or use the calculator with ASE's own tools."
            )
        frozen[constraint.index] = True
    return frozen


def _structure(model: Model | None, charge: int | None, task: tuple[int, Entry | Atoms]) -> Atoms:
    index, entry = task
    try:
        if isinstance(entry, Atoms):
            return _checked(entry, model, charge)
        subject = entry.open(model, charge)
        if subject.system.pbc.any():
            raise InputError("The file has a cell. Read it with ase.io.read, and give the Atoms.")
    except InputError as error:
        name = f" ({entry.name})" if isinstance(entry, Entry) else ""
        raise InputError(f"Molecule {index}{name}: {error}") from None
    atoms = subject.atoms(subject.first_frame())
    atoms.info["name"] = entry.name
    return atoms


def _checked(atoms: Atoms, model: Model | None, charge: int | None) -> Atoms:
    check_singlet(atoms)
    frozen_atoms(atoms)
    total = agreed_charge({"the input's own": stated_charge(atoms), "the one given": charge})
    if total is None:
        # A cell need not consist of molecules, so its bonds cannot tell.
        total = 0 if atoms.pbc.any() else open_source(atoms, model, Reading()).charge
    atoms.info["charge"] = total
    batch = Batch.from_atoms([atoms])
    check_composition(model, atoms.numbers, total)
    check_contacts(batch, batch_pairs(batch, batch.positions, 1.0))
    return atoms
