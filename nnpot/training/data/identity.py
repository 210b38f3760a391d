"""Which structures are the same molecule, and which are copies of one geometry."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from ase.data import covalent_radii
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from nnpot.chemistry.pairs import Pairs
from nnpot.errors import InputError
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_contacts
from nnpot.runtime.search import batch_pairs
from nnpot.training.order import compositions

REACH = 4.0
"""Å."""
STRETCH = 1.3
"""A bond is shorter than this multiple of the covalent radii, even in a hot frame."""
SAME = 5e-4
"""Copies differ by less in each of their fingerprints, which allows for the rounding in files."""
SAME_DISTANCE = 1e-3
"""Å."""
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Identities(NamedTuple):
    """[structures] Equal numbers for one molecule (in a cell: one formula), and for copies."""

    molecule: np.ndarray
    geometry: np.ndarray


def identify(batch: Batch) -> Identities:
    """Neither depends on the order of the atoms, or on where they are and how they are turned."""
    graphs, prints = [], []
    for rows in batch.chunks(20_000):
        part = batch.select(rows)
        pairs = _checked_pairs(part, rows)
        graphs.append(_graph_hashes(part, pairs))
        prints.append(_fingerprints(part, pairs))
    formula = np.unique(compositions(batch), return_inverse=True)[1]
    molecule = np.where(batch.pbc.any(axis=1), 0, np.concatenate(graphs).view(np.int64)) + formula
    points, inverse = np.unique(np.c_[formula, np.concatenate(prints)], axis=0, return_inverse=True)
    distances, nearest = KDTree(points).query(points, k=8, distance_upper_bound=SAME)
    first, column = np.nonzero(np.isfinite(distances))
    geometry = _confirmed(batch, linked(first, nearest[first, column], len(points))[inverse])
    return Identities(np.unique(molecule, return_inverse=True)[1], geometry)


def _confirmed(batch: Batch, suspects: np.ndarray) -> np.ndarray:
    """Divide each set of suspected copies by their sorted distances.

    A sum over pairs barely changes when one atom of a crystal moves.
    """
    order, first_copy = np.argsort(suspects, kind="stable"), np.arange(len(batch))
    for rows in np.split(order, np.flatnonzero(np.diff(suspects[order])) + 1):
        if len(rows) > 1:
            parts = (batch.select(row) for row in rows[:, None])
            lists = [np.sort(batch_pairs(p, p.positions, REACH).distances) for p in parts]
            table = np.array([own[: min(map(len, lists))] for own in lists])
            while len(rows):
                same = (np.abs(table - table[0]) < SAME_DISTANCE).all(axis=1)
                first_copy[rows[same]], rows, table = rows[0], rows[~same], table[~same]
    return np.unique(first_copy, return_inverse=True)[1]


def linked(first: np.ndarray, second: np.ndarray, n: int) -> np.ndarray:
    """[n] One number for all items that these pairs connect."""
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(n, n))
    return connected_components(links, directed=False)[1]


def _checked_pairs(part: Batch, rows: np.ndarray) -> Pairs:
    try:
        check_contacts(part, pairs := batch_pairs(part, part.positions, REACH))
    except InputError as error:
        if len(part) == 1:
            raise InputError(f"Structure {rows[0]}: {error}") from None
        for half in np.array_split(np.arange(len(part)), 2):
            _checked_pairs(part.select(half), rows[half])
        raise
    return pairs


def _graph_hashes(batch: Batch, pairs: Pairs) -> np.ndarray:
    """Weisfeiler and Lehman's: each atom's number is mixed again and again with its neighbours'."""
    radii = covalent_radii[batch.numbers]
    bonded = pairs.distances < STRETCH * (radii[pairs.first] + radii[pairs.second])
    first, second = pairs.first[bonded], pairs.second[bonded]
    colours = batch.numbers.astype(np.uint64)
    for _ in range(6):
        around = 3 * colours
        np.add.at(around, np.r_[first, second], colours[np.r_[second, first]] * SCRAMBLE)
        colours = (around ^ (around >> 29)) * SCRAMBLE
    return batch.total(colours)


def _fingerprints(batch: Batch, pairs: Pairs) -> np.ndarray:
    """[structures, 6] Sums over pairs and, for a molecule, its radius of gyration."""
    weights = np.sqrt(batch.numbers[pairs.first] * batch.numbers[pairs.second])
    weights *= (1 - pairs.distances / REACH) ** 2
    owner, terms = batch.owner[pairs.first], (np.cos(k * pairs.distances) for k in range(5))
    sums = [np.bincount(owner, weights * term, len(batch)) / batch.sizes**0.5 for term in terms]
    centred = batch.positions - (batch.total(batch.positions) / batch.sizes[:, None])[batch.owner]
    gyration = np.sqrt(batch.total((centred**2).sum(axis=1)) / batch.sizes)
    return np.column_stack([*sums, gyration * ~batch.pbc.any(axis=1)])
