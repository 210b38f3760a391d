"""Pairs of atoms within a distance, found by vesin's cell list."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import vesin

from nnpot.errors import InputError

SMALLEST_VOLUME = 1.5
"""Å³ for each atom; diamond has 5.7. Denser input has so many pairs that a search would hang."""
THINNEST_CELL = 0.3
"""Å between opposite faces."""
FARTHEST = 1e7
"""Å from the origin."""


class Pairs(NamedTuple):
    """Each pair once. The vector of a pair is ``positions[second] - positions[first] + offset``.

    Attributes
    ----------
    first, second : [pairs]
    offsets : [pairs, 3], Å
    distances : [pairs], Å
    """

    first: np.ndarray
    second: np.ndarray
    offsets: np.ndarray
    distances: np.ndarray


def find_pairs(
    positions: np.ndarray,
    cutoff: float,
    cell: np.ndarray | None = None,
    pbc: np.ndarray | None = None,
) -> Pairs:
    """All pairs of one structure closer than `cutoff`, periodic images included."""
    if cell is None or pbc is None or not pbc.any():
        cell, pbc = np.zeros((3, 3)), np.zeros(3, dtype=bool)
    check_positions(positions)
    cell = search_cell(positions, cell, pbc)
    search = vesin.NeighborList(cutoff=cutoff, full_list=False, n_threads=1)
    first, second, shifts, distances = search.compute(positions, cell, pbc, "ijSd")
    return Pairs(first.astype(np.int64), second.astype(np.int64), shifts @ cell, distances)


def check_positions(positions: np.ndarray) -> None:
    """Refuse coordinates [atoms, 3] that are not numbers."""
    sound = np.abs(positions) < FARTHEST
    if not sound.all():
        atom = np.argwhere(~sound)[0, 0]
        raise InputError(
            f"Atom {atom} is at {positions[atom].tolist()}, which is not a usable position. "
            "Check the file, or the simulation that made these coordinates."
        )


def search_cell(positions: np.ndarray, cell: np.ndarray, pbc: np.ndarray) -> np.ndarray:
    """The periodic vectors, and perpendicular ones as long as the structure for the other axes."""
    if not np.isfinite(cell).all() or (pbc.any() and _thinnest(cell[pbc]) < THINNEST_CELL):
        raise InputError(
            f"The structure is periodic, but its cell {cell.round(3).tolist()} has no thickness. "
            "Set the cell, or turn periodicity off."
        )
    open_axes = np.linalg.svd(cell * pbc[:, None])[2][pbc.sum() :]
    complete = cell.astype(float)
    complete[~pbc] = open_axes * (np.ptp(positions @ open_axes.T, axis=0) + 2.0)[:, None]
    volume = abs(np.linalg.det(complete)) / len(positions)
    if volume < SMALLEST_VOLUME:
        raise InputError(
            f"The atoms overlap: each has only {volume:.2g} Å³. "
            "Check the units of the coordinates and the cell."
        )
    return complete


def _thinnest(vectors: np.ndarray) -> float:
    if np.linalg.matrix_rank(vectors) < len(vectors):
        return 0.0
    return float(1 / np.linalg.norm(np.linalg.pinv(vectors), axis=0).max())
