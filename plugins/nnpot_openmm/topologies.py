"""Reading OpenMM's topologies: bonds, boxes, and the atoms that a model is to describe."""

from __future__ import annotations

import operator
from collections.abc import Iterable

import numpy as np
from openmm import State, app, unit

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.whole import is_real_box
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.runtime.region import Region, find_region


def particle_indices(topology: app.Topology, atoms: Iterable[int] | None) -> np.ndarray:
    """`atoms` in ascending order, or every particle for None."""
    n_atoms = topology.getNumAtoms()
    if atoms is None:
        return np.arange(n_atoms)
    try:
        indices = np.sort(np.array([operator.index(atom) for atom in atoms], dtype=int))
    except TypeError:
        raise InputError("The atoms must be a list of indices, such as atom.index.") from None
    for index in indices[(indices < 0) | (indices >= n_atoms)]:
        raise InputError(f"There is no atom {index}. Give indices from 0 to {n_atoms - 1}.")
    for index in indices[1:][np.diff(indices) == 0]:
        raise InputError(f"Atom {index} is listed twice. List each atom once.")
    return indices


def graph_of(topology: app.Topology) -> Graph:
    """Its particles and bonds, with the number 0 for those that have no element."""
    elements = (atom.element for atom in topology.atoms())
    numbers = np.array([element.atomic_number if element else 0 for element in elements])
    bonds = np.array([(a.index, b.index) for a, b in topology.bonds()], dtype=int).reshape(-1, 2)
    # Amber's topologies bond the two hydrogens of a rigid water.
    degrees = np.bincount(bonds.ravel(), minlength=len(numbers))
    bonds = bonds[~((numbers[bonds] == 1) & (degrees[bonds] > 1)).all(axis=1)]
    return Graph(numbers, np.unique(np.sort(bonds, axis=1), axis=0))


def region_of(
    topology: app.Topology, indices: np.ndarray, model: Model | None, charge: int | None
) -> Region:
    """See `nnpot.runtime.region.find_region`."""
    atoms = list(topology.atoms())
    return find_region(
        *(graph_of(topology), indices, model, charge),
        formal=np.array([atom.formalCharge or 0 for atom in atoms]),
        name=lambda index: f"{index} ({atoms[index].residue.name} {atoms[index].name})",
    )


def is_periodic(topology: app.Topology) -> bool:
    """Whether the topology has a box."""
    box = topology.getPeriodicBoxVectors()
    return box is not None and is_real_box(np.array(box.value_in_unit(unit.angstrom)))


def geometry(state: State) -> tuple[np.ndarray, np.ndarray]:
    """The positions and the cell of a State, in Å."""
    quantities = state.getPositions(asNumpy=True), state.getPeriodicBoxVectors(asNumpy=True)
    positions, cell = (quantity.value_in_unit(unit.angstrom) for quantity in quantities)
    return positions, cell
