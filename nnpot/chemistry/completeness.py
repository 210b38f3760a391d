"""Recognising structures that lack atoms, or have them under the wrong element."""

from __future__ import annotations

import numpy as np

from nnpot.chemistry.graph import Graph
from nnpot.errors import InputError

LONGEST_TRIPLE_BOND = 1.32
"""Å. A carbon with one neighbour that is farther away is not that of a cyanide or acetylide."""


def check_complete(graph: Graph, positions: np.ndarray, indices: np.ndarray) -> None:
    """Refuse carbons that no closed shell explains. `indices` name the atoms in the message.

    Benzene without hydrogens has an even number of electrons and a valid Lewis structure, so only
    its geometry gives it away.
    """
    bent, bare = [], []
    for atom in np.flatnonzero(graph.numbers == 6).tolist():
        bonds = positions[graph.neighbours[atom]] - positions[atom]
        lengths = np.linalg.norm(bonds, axis=1)
        if len(bonds) < 2 and (lengths > LONGEST_TRIPLE_BOND).all():
            bare.append(atom)
        elif graph.is_bent(positions, atom):
            bent.append(atom)
    # A carbene, an aryl anion or benzyne has one or two bent carbons.
    if bare or len(bent) > 2 * (1 in graph.numbers):
        raise InputError(
            f"Atom {indices[(bare or bent)[0]]} is a carbon with too few neighbours: hydrogens are "
            "missing, or the file's atom name was taken for the wrong element (CL for carbon). "
            "Give a structure that has every hydrogen, or state elements (--elements CL1=Cl)."
        )
