"""Taking molecules out of a periodic box in one piece."""

from __future__ import annotations

import numpy as np
from ase import Atoms
from ase.geometry import complete_cell, find_mic
from scipy.sparse.csgraph import breadth_first_order

from nnpot.chemistry.graph import Graph, bonded_pairs
from nnpot.errors import InputError

LONGEST_BOND = 3.2
"""Å. A longer one runs across the box."""


def is_real_box(cell: np.ndarray) -> bool:
    """Whether `cell` [3, 3], in Å, is more than the cube of 1 Å that files without one hold."""
    return bool(abs(np.linalg.det(cell)) > 1.001)


def is_network(atoms: Atoms, graph: Graph) -> bool:
    """Whether the bonds of a periodic structure lead on without end, as in diamond."""
    if len(bonded_pairs(atoms)) > len(graph.bonds):
        return True
    try:
        Unwrapper(graph)(atoms.positions[None], atoms.cell.array[None], atoms.pbc)
    except InputError:
        return True
    return False


class Unwrapper:
    """Joins each molecule along its bonds, and brings the others next to the largest."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._fragments = sorted(graph.fragments, key=len, reverse=True)
        # One search from a further atom, which is bonded to every molecule, covers them all.
        root, firsts = len(graph.numbers), [fragment[0] for fragment in self._fragments]
        bonds = np.r_[graph.bonds, np.c_[firsts, np.full(len(firsts), root)]]
        rooted = Graph(np.r_[graph.numbers, 0], bonds).matrix
        order, parent = breadth_first_order(rooted, root, directed=False)
        order = order[1 + len(firsts) :]
        self._steps = list(zip(parent[order].tolist(), order.tolist(), strict=True))

    def __call__(self, positions: np.ndarray, cells: np.ndarray, pbc: np.ndarray) -> np.ndarray:
        """`positions` [frames, atoms, 3] and `cells` [frames, 3, 3] are in Å."""
        if not pbc.any():
            return positions
        cells = cells if pbc.all() else np.array([complete_cell(cell) for cell in cells])
        if not all(map(is_real_box, np.nan_to_num(cells))):
            raise InputError("The first frame has a box, and a later one has none. Check the file.")
        # A bond is so much shorter than a cell that rounding finds its nearest image.
        scaled = positions @ np.linalg.inv(cells)
        for parent, atom in self._steps:
            scaled[:, atom] -= pbc * np.round(scaled[:, atom] - scaled[:, parent])
        first, second = self._graph.bonds.T
        # A bond that is left over, or half as long as the cell, leads on to another image.
        if (pbc * np.abs(scaled[0, first] - scaled[0, second]) > 0.45).any():
            raise InputError(
                "The atoms are bonded to their own periodic images, so they are no molecule. "
                "Analyse a finite, capped piece instead."
            )
        whole = scaled @ cells
        if len(self._fragments) > 1:
            for frame, cell in zip(whole, cells, strict=True):
                centres = np.array([frame[fragment].mean(axis=0) for fragment in self._fragments])
                shifts = find_mic(centres - centres[0], cell, pbc)[0] - (centres - centres[0])
                for fragment, shift in zip(self._fragments, shifts, strict=True):
                    frame[fragment] += shift
        return whole
