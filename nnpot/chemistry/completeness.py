"""Structures that lack atoms, have them under the wrong element, or are drawings."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from nnpot.chemistry.graph import Graph
from nnpot.errors import InputError

LONGEST_TRIPLE_BOND = 1.32
"""Å. A carbon with one neighbour that is farther away is not that of a cyanide or acetylide."""
PYRAMIDAL_BELOW = 340.0
"""Degrees, summed around a carbon with three neighbours. Without its hydrogen, CH has 330."""
SHORTEST_BOND = (1.05, 1.45)
"""Å. Where the shortest bond among C, N and O lies in any flat molecule."""
LONGEST_TO_HYDROGEN = 1.3
"""Å, from C, N or O."""


def is_flat(positions: np.ndarray) -> bool:
    """Whether all `positions` [atoms, 3] have one z."""
    return bool(np.ptp(positions[:, 2]) < 1e-3)


def is_drawing(numbers: np.ndarray, positions: np.ndarray) -> bool:
    """Whether the atoms lie in the xy plane at distances that only a drawing has."""
    light = positions[np.isin(numbers, (6, 7, 8))]
    if not is_flat(positions) or len(light) < 2 or not np.isfinite(positions).all():
        return False
    tree = KDTree(light)
    shortest = tree.query(light, 2)[0][:, 1].min()
    # A few atoms may be far apart because a bond is being stretched.
    if shortest < SHORTEST_BOND[0] or (shortest > SHORTEST_BOND[1] and (numbers == 6).sum() > 2):
        return True
    to_hydrogen = tree.query(positions[numbers == 1])[0]
    return len(to_hydrogen) > 3 and bool(to_hydrogen.min() > LONGEST_TO_HYDROGEN)


def check_not_drawn(numbers: np.ndarray, positions: np.ndarray) -> None:
    """Refuse a drawing in a format that has no bond orders to build the molecule from."""
    if is_drawing(numbers, positions):
        raise InputError(
            "The atoms overlap or lie flat, at distances that no molecule has: this is a 2D "
            "drawing, or it is not in Å. Give 3D coordinates, or the drawing as SDF or SMILES."
        )


def check_complete(
    graph: Graph, positions: np.ndarray, indices: np.ndarray, *, has_charge: bool = True
) -> None:
    """Refuse carbons that no closed shell explains. `indices` name the atoms in the message.

    Benzene without hydrogens has an even number of electrons and a valid Lewis structure, so only
    its geometry gives it away. A carbene or a carbanion looks the same as a lost hydrogen, so it
    passes only if the input `has_charge`.
    """
    bent, bare, pyramidal = [], [], []
    for atom in np.flatnonzero(graph.numbers == 6).tolist():
        bonds = positions[graph.neighbours[atom]] - positions[atom]
        lengths = np.linalg.norm(bonds, axis=1)
        if len(bonds) < 2 and (lengths > LONGEST_TRIPLE_BOND).all():
            bare.append(atom)
        elif graph.is_bent(positions, atom):
            bent.append(atom)
        elif len(bonds) == 3 and _angle_sum(bonds / lengths[:, None]) < PYRAMIDAL_BELOW:
            pyramidal.append(atom)
    # A carbene or an aryl anion has one bent carbon, and a carbanion a pyramidal one. Benzyne has
    # two on a triple bond; the carbons of a file with only polar hydrogens are on longer bonds.
    short = bent + pyramidal
    pairs = graph.bonds[np.isin(graph.bonds, short).all(axis=1)]
    stretched = pairs[graph.lengths(positions, pairs) > LONGEST_TRIPLE_BOND].ravel().tolist()
    unexplained = [] if has_charge else short
    if wrong := bare or bent * (len(bent) > 2 * (1 in graph.numbers)) or stretched or unexplained:
        raise InputError(
            f"Atom {indices[wrong[0]]} is a carbon with too few neighbours: hydrogens are "
            "missing, the coordinates are not in Å, or the file's atom name was taken for the "
            "wrong element (CL for carbon). Give an SDF file or a structure with every hydrogen, "
            "or state elements (--elements CL1=Cl); for a carbene or carbanion, give the charge."
        )


def _angle_sum(directions: np.ndarray) -> float:
    cosines = np.vecdot(directions, np.roll(directions, 1, axis=0))
    return float(np.degrees(np.arccos(cosines.clip(-1, 1))).sum())
