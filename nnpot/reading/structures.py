"""Separate molecules of any kind of input as checked ``Atoms``, each with its total charge."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable
from functools import partial
from typing import TypeAlias

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms

from nnpot.chemistry.electrons import agreed_charge, check_singlet, stated_charge
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.progress import Progress
from nnpot.reading.library import Entry, read_entries
from nnpot.reading.source import Reading, open_source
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
    """New ``Atoms`` for each one given, each SMILES, each line of a list and each record.

    A bad line or record is left out with a warning, so each has its ``entry`` number in ``info``.
    """
    entries: list[Entry | Atoms] = []
    for molecule in molecules:
        entries += [molecule.copy()] if isinstance(molecule, Atoms) else read_entries([molecule])
    structures: list[Atoms] = []
    faults: list[InputError] = []
    # Building conformers takes longer than a GPU needs to relax them.
    with Workers() as workers:
        found = workers.map(partial(_structure, model, charge), enumerate(entries))
        for done, own in enumerate(found, 1):
            if isinstance(own, InputError):
                faults.append(own)
            else:
                structures.append(own)
            progress("Reading molecules", done, len(entries))
    if not structures:
        raise faults[0]
    for fault in faults:
        logging.getLogger("nnpot").warning("Left out: %s", fault)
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


def _structure(
    model: Model | None, charge: int | None, task: tuple[int, Entry | Atoms]
) -> Atoms | InputError:
    """The fault of a molecule in a library is returned, and any other is raised."""
    index, entry = task
    try:
        atoms = (_opened if isinstance(entry, Entry) else _checked)(entry, model, charge)
    except InputError as error:
        name = f" ({entry.name})" if isinstance(entry, Entry) else ""
        fault = InputError(f"Molecule {index}{name}: {error}")
        if isinstance(entry, Entry) and entry.place:
            return fault
        raise fault from None
    if isinstance(entry, Entry):
        atoms.info["name"] = entry.name
    atoms.info["entry"] = index
    return atoms


def _opened(entry: Entry, model: Model | None, charge: int | None) -> Atoms:
    subject = entry.open(model, Reading(charge=charge))
    if subject.system.pbc.any():
        raise InputError("The file has a cell. Read it with ase.io.read, and give the Atoms.")
    return subject.atoms(subject.first_frame())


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
