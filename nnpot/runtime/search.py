"""Pair search over a whole batch."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from nnpot.chemistry.pairs import Pairs, check_positions, find_pairs
from nnpot.runtime.batch import Batch

ALL_PAIRS_BELOW = 100
"""Atoms. In a smaller molecule, measuring every pair is faster than building a cell list."""


@lru_cache(maxsize=ALL_PAIRS_BELOW)
def _every_pair(size: int) -> np.ndarray:
    return np.array(np.triu_indices(size, 1))


def batch_pairs(batch: Batch, positions: np.ndarray, cutoff: float) -> Pairs:
    """All pairs closer than `cutoff` within each structure, indexed into the whole batch."""
    small = (batch.sizes < ALL_PAIRS_BELOW) & ~batch.pbc.any(axis=1)
    found = []
    if small.any():
        check_positions(positions)
        layout = zip(batch.starts[small].tolist(), batch.sizes[small].tolist(), strict=True)
        first, second = np.concatenate([_every_pair(n) + start for start, n in layout], axis=1)
        vectors = positions.take(second, axis=0) - positions.take(first, axis=0)
        distances = np.sqrt(np.einsum("px,px->p", vectors, vectors))
        near = np.flatnonzero(distances < cutoff)
        found.append(Pairs(first[near], second[near], np.zeros((len(near), 3)), distances[near]))
    for index in np.flatnonzero(~small):
        start = batch.starts[index]
        own = positions[start : start + batch.sizes[index]]
        pairs = find_pairs(own, cutoff, batch.cells[index], batch.pbc[index])
        found.append(pairs._replace(first=pairs.first + start, second=pairs.second + start))
    if len(found) == 1:
        return found[0]
    return Pairs(*(np.concatenate(column) for column in zip(*found, strict=True)))
