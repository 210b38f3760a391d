"""Telling when a structure lies outside what a model knows."""

from __future__ import annotations

import numpy as np
from ase.data import covalent_radii

from nnpot.chemistry.graph import BOND_TOLERANCE, Graph

UNFAMILIAR = 0.5
"""eV/Å. An atom whose force is less certain than this is outside what the model knows."""
SHORTEST_BOND = 0.7
"""Of the covalent radii. No training frame has a shorter one, and the committee cannot tell."""


def doubts(
    graph: Graph, lengths: np.ndarray, force_std: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[frames] Whether each frame is unfamiliar, and its least certain atom.

    `lengths` [frames, bonds] are in Å, and `force_std` is [frames, the graph's first atoms]. A
    crushed or half-broken bond counts for more than any uncertainty.
    """
    unfamiliar, atoms = force_std.max(axis=1) > UNFAMILIAR, force_std.argmax(axis=1)
    usual = covalent_radii[graph.numbers][graph.bonds].sum(axis=1)
    frame, bond = np.nonzero((lengths < SHORTEST_BOND * usual) | (lengths > usual + BOND_TOLERANCE))
    unfamiliar[frame], atoms[frame] = True, graph.bonds[bond, 0]
    return unfamiliar, atoms
