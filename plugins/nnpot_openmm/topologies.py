"""The atoms of a topology that the model describes."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from openmm import app, unit

from nnpot.chemistry.charge import infer_charge
from nnpot.chemistry.electrons import agreed_charge
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.whole import is_real_box
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.runtime.checks import check_composition, check_elements


@dataclass(frozen=True, eq=False)
class Region:
    """Whole molecules, checked against a model.

    Attributes
    ----------
    indices : [atoms]
        Particles, in ascending order.
    graph
        Their elements and the topology's bonds, in the same order.
    """

    indices: np.ndarray
    graph: Graph
    charge: int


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


def find_region(
    topology: app.Topology, indices: np.ndarray, model: Model, charge: int | None
) -> Region:
    """Check the particles `indices`, and settle their total charge."""
    if not len(indices):
        raise InputError("No atoms were chosen for the neural potential. Give at least one.")
    atoms = list(topology.atoms())
    numbers = np.array([atom.element.atomic_number if atom.element else 0 for atom in atoms])
    for index in indices[numbers[indices] == 0]:
        raise InputError(
            f"Atom {_name(atoms[index])} has no element. Give it one, or if it is a virtual site, "
            "remove it from the topology."
        )
    check_elements(model, numbers[indices], indices)

    bonds = np.array([(a.index, b.index) for a, b in topology.bonds()], dtype=int).reshape(-1, 2)
    # Amber's topologies bond the two hydrogens of a rigid water.
    degrees = np.bincount(bonds.ravel(), minlength=len(atoms))
    bonds = bonds[~((numbers[bonds] == 1) & (degrees[bonds] > 1)).all(axis=1)]
    everything = Graph(numbers, np.unique(np.sort(bonds, axis=1), axis=0))
    for inside, outside in everything.bonds_leaving(indices):
        raise InputError(
            f"The chosen atoms cut the bond between {_name(atoms[inside])} and "
            f"{_name(atoms[outside])}. Choose whole molecules."
        )
    graph = everything.subset(indices)
    total = agreed_charge({"charge": charge})
    if total is None:
        formal = np.array([atoms[index].formalCharge or 0 for index in indices])
        total = infer_charge(graph, indices, formal=formal)
    check_composition(model, graph.numbers, total)
    return Region(indices, graph, total)


def is_periodic(topology: app.Topology) -> bool:
    """Whether the topology has a box."""
    box = topology.getPeriodicBoxVectors()
    return box is not None and is_real_box(np.array(box.value_in_unit(unit.angstrom)))


def _name(atom: app.Atom) -> str:
    return f"{atom.index} ({atom.residue.name} {atom.name})"
