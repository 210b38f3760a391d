"""The order in which training sees the structures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np
from ase.data import chemical_symbols

from nnpot.runtime.batch import Batch
from nnpot.training.dataset import Dataset

ATOMS_PER_PASS = 320
"""So few that one pass stays in a CPU's cache."""


def compositions(batch: Batch) -> np.ndarray:
    """[structures] A hash of each one's formula and total charge."""
    by_element = np.random.default_rng(0).integers(2**40, size=len(chemical_symbols))
    return batch.total(by_element[batch.numbers]) + batch.charge.astype(np.int64)


def families(data: Dataset) -> np.ndarray:
    """[structures] One number for the conformers and isomers that were made from one molecule."""
    return compositions(data.batch) + (data.group.astype(np.int64) << 3)


def partners(data: Dataset) -> np.ndarray:
    """[structures] The index of the structure before each if that is its relative, else its own."""
    family = families(data)
    return np.arange(len(data)) - np.r_[False, family[1:] == family[:-1]]


def passes(
    data: Dataset, seed: int, *, paired: bool, chances: Mapping[str, float]
) -> Iterator[np.ndarray]:
    """Structure indices without end. Those of one pass are of similar size, to save padding.

    Parameters
    ----------
    paired
        Whether relatives come two by two, so that their energies can be compared.
    chances
        By kind, the chance that a structure is part of an epoch; 1 for other kinds.
    """
    family = families(data) if paired else np.arange(len(data))
    chance = np.ones(len(data))
    for kind, value in chances.items():
        chance[data.kind == kind] = value
    for epoch in count():
        rng = np.random.default_rng([seed, epoch])
        order = rng.permutation(np.flatnonzero(rng.random(len(data)) < chance))
        order = order[np.argsort(family[order], kind="stable")]
        place = np.arange(len(order)) - np.searchsorted(family[order], family[order])
        pair = np.cumsum(place % 2 == 0) - 1
        jitter = rng.uniform(0.9, 1.1, len(order))[pair]
        by_size = np.argsort(data.batch.sizes[order] * jitter, kind="stable")
        order, leads = order[by_size], np.flatnonzero(place[by_size] % 2 == 0)
        run = np.cumsum(data.batch.sizes[order])[leads] // ATOMS_PER_PASS
        groups = np.split(order, leads[np.flatnonzero(np.diff(run)) + 1])
        yield from (groups[index] for index in rng.permutation(len(groups)))
