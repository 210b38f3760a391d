"""Dividing structures into training, validation and test sets, with no leak between them."""

from __future__ import annotations

import numpy as np

from nnpot.errors import InputError
from nnpot.training.data.identity import Identities, linked
from nnpot.training.dataset import Dataset

TRAINING, VALIDATION, TEST, UNUSED = "training", "validation", "test", "unused"
NAMES = {"test": TEST, "val": VALIDATION, "train": TRAINING}
"""What the values of a file's ``split`` may hold."""
FEWEST_MOLECULES = 20
BLOCKS = 200
"""Successive frames are alike, so a trajectory is cut into this many pieces that stay whole."""


def grouping(same: Identities, by: str) -> tuple[np.ndarray, str]:
    """[structures] Equal numbers for those that stay together, and ``molecule`` or ``frame``."""
    n, counts = len(same.molecule), np.bincount(same.molecule)
    if by == "auto":
        by = "molecule" if len(counts) >= FEWEST_MOLECULES and counts.max() < n / 4 else "frame"
    blocks = same.molecule if by == "molecule" else np.arange(n) * min(n, BLOCKS) // n
    if by == "frame":
        # Where each block has a copy in another, all would be joined, so a copy follows its first.
        return blocks[np.unique(same.geometry, return_index=True)[1]][same.geometry], by
    return linked(blocks, n + same.geometry, 2 * n)[blocks], by


def stated_roles(data: Dataset) -> np.ndarray:
    """[structures] What the files' ``split`` says. Without one, a structure is for training."""
    names, index = np.unique(data.columns["split"], return_inverse=True)
    roles = []
    for name in names.tolist():
        roles += [role for word, role in NAMES.items() if word in (name.lower() or "train")][
            :1
        ] or [UNUSED]
    return np.array(roles, "U10")[index]


def hold_out(roles: np.ndarray, groups: np.ndarray, role: str, count: int, seed: int) -> None:
    """Give `role` to random groups of training structures, until it has at least `count`."""
    left = np.flatnonzero(roles == TRAINING)
    names, index, sizes = np.unique(groups[left], return_inverse=True, return_counts=True)
    order = np.random.default_rng([seed, len(role)]).permutation(len(names))
    before = np.cumsum(sizes[order]) - sizes[order]
    roles[left[np.isin(index, order[before < count])]] = role


def folds_of(data: Dataset, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """[structures] The files' own ``fold``, if they have that many, or else random ones."""
    names, own = np.unique(data.columns["fold"], return_inverse=True)
    if len(names) == n_folds and names[0] >= 0:
        return own
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < n_folds:
        raise InputError(f"There are only {len(sizes)} molecules or frames. Ask for fewer folds.")
    folds, filled = np.zeros(len(sizes), int), np.zeros(n_folds, int)
    order = np.random.default_rng(seed).permutation(len(sizes))
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        folds[group] = filled.argmin()
        filled[folds[group]] += sizes[group]
    return folds[index]
