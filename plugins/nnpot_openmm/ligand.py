"""A neural ligand's charges and Lennard-Jones terms, through which it meets classical atoms."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import openmm
from ase.data import chemical_symbols
from openmm import unit
from rdkit import Chem, rdBase
from rdkit.Chem import rdForceFieldHelpers

from nnpot.chemistry.graph import Graph
from nnpot.errors import InputError, reason_of
from nnpot.units import ANGSTROM_PER_NM, KCAL_PER_MOL_PER_EV, KJ_PER_MOL_PER_EV

# Amber's parm99, as half the distance of the minimum in Å and its depth in kcal/mol; by element,
# and then by the number of bonds where that matters.
HEAVY = {
    (6, 4): (1.908, 0.1094),
    (6, 2): (1.908, 0.21),
    6: (1.908, 0.086),
    7: (1.824, 0.17),
    (8, 1): (1.6612, 0.21),
    8: (1.6837, 0.17),
    15: (2.1, 0.2),
    16: (2.0, 0.25),
    9: (1.75, 0.061),
    17: (1.948, 0.265),
    35: (2.22, 0.32),
    53: (2.35, 0.4),
}
HYDROXYL_OXYGEN = (1.721, 0.2104)
HYDROXYL_HYDROGEN = (0.3, 5.27e-5)
"""Amber has none. This is OpenFF's small core, so that a flexible OH cannot fall onto an anion."""
WITHDRAWING = (7, 8, 9, 16, 17, 35, 53)
OPENFF = "openff-2.2.1.offxml"


class Terms(NamedTuple):
    """[atoms] each, in e, nm and kJ/mol; and a sentence on where they come from."""

    charges: np.ndarray
    sigmas: np.ndarray
    epsilons: np.ndarray
    origin: str


def ligand_terms(molecule: Chem.Mol, field: str) -> Terms:
    """Of a molecule with bond orders, hydrogens and a conformer. `field` is as in `nnpot.md`."""
    has_openff = bool(find_spec("openff") and find_spec("openff.toolkit"))
    if field == "openff" and not has_openff:
        raise InputError(
            "OpenFF is not installed. Get openff-toolkit from conda-forge, or use mmff."
        )
    return _openff(molecule) if field != "mmff" and has_openff else _mmff(molecule)


def _mmff(molecule: Chem.Mol) -> Terms:
    graph = Graph.from_rdkit(molecule)
    for number in set(graph.numbers.tolist()) - {1, *HEAVY}:
        raise InputError(
            f"There are no classical terms for {chemical_symbols[number]}. Build the classical "
            "system with another tool, and give it as a ready system."
        )
    with rdBase.BlockLogs():
        typed = rdForceFieldHelpers.MMFFGetMoleculeProperties(Chem.Mol(molecule))
    atoms, total = range(len(graph.numbers)), Chem.GetFormalCharge(molecule)
    charges = np.array([typed.GetMMFFPartialCharge(k) if typed else np.nan for k in atoms])
    if not abs(charges.sum() - total) < 0.01:
        raise InputError(
            "MMFF94 has no charges for this molecule. Install OpenFF, or give a ready system."
        )
    radii, depths = np.array([_lennard_jones(graph, atom) for atom in atoms]).T
    return Terms(
        charges + (total - charges.sum()) / len(charges),
        radii * 2 ** (5 / 6) / ANGSTROM_PER_NM,
        depths * KJ_PER_MOL_PER_EV / KCAL_PER_MOL_PER_EV,
        "MMFF94 charges, from RDKit, and the Lennard-Jones terms of Amber's parm99",
    )


def _lennard_jones(graph: Graph, atom: int) -> tuple[float, float]:
    number, bonded = int(graph.numbers[atom]), graph.neighbours[atom]
    if number == 8 and 1 in graph.numbers[bonded]:
        return HYDROXYL_OXYGEN
    if number != 1:
        return HEAVY.get((number, len(bonded))) or HEAVY[number]
    holder = bonded[0]
    if graph.numbers[holder] != 6:
        return HYDROXYL_HYDROGEN if graph.numbers[holder] == 8 else (0.6, 0.0157)
    around = graph.neighbours[holder]
    pulling = int(np.isin(graph.numbers[around], WITHDRAWING).sum())
    if len(around) < 4:
        return 1.459 - 0.05 * pulling, 0.015
    next_to_cation = ((graph.numbers[around] == 7) & (graph.degrees[around] == 4)).any()
    return 1.1 if next_to_cation else 1.487 - 0.1 * pulling, 0.0157


def _openff(molecule: Chem.Mol) -> Terms:
    toolkit = import_module("openff.toolkit")
    members: list[tuple[int, ...]] = []
    rows = np.zeros((molecule.GetNumAtoms(), 3))
    parts = Chem.GetMolFrags(molecule, asMols=True, fragsMolAtomMapping=members)
    for part, atoms in zip(parts, members, strict=True):
        try:
            own = toolkit.Molecule.from_rdkit(
                part, allow_undefined_stereo=True, hydrogens_are_explicit=True
            )
            system = toolkit.ForceField(OPENFF).create_openmm_system(own.to_topology())
        except Exception as error:
            raise InputError(
                f"OpenFF failed on the ligand ({reason_of(error)}). Use the ligand field mmff."
            ) from error
        (force,) = (f for f in system.getForces() if isinstance(f, openmm.NonbondedForce))
        for row, atom in enumerate(atoms):
            values = force.getParticleParameters(row)
            rows[atom] = [value.value_in_unit_system(unit.md_unit_system) for value in values]
    return Terms(*rows.T, f"the AM1-BCC charges and Lennard-Jones terms of OpenFF's {OPENFF}")  # type: ignore[call-arg]
