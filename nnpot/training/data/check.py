"""The data check: duplicates, leaks, outliers and missing elements."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from ase.data import chemical_symbols

from nnpot.training.data.identity import Identities
from nnpot.training.data.splits import NAMES, TEST, TRAINING, UNUSED, VALIDATION, stated_roles
from nnpot.training.dataset import Dataset
from nnpot.training.references import beyond_composition, element_counts

OUTLYING = 12.0
"""Times the median deviation, or for forces the median of each structure's largest."""
LARGE_FORCE = 20.0
"""eV/Å. No smaller one is an outlier."""
ROOMY = 200.0
"""Å³. One atom in a larger cell is no crystal."""
RARE = 10
"""Training structures with an element."""


class Finding(NamedTuple):
    """One kind of fault, a sentence about it, and the indices of the structures that have it."""

    kind: str
    message: str
    structures: np.ndarray

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.structures[:8])) + ", …" * (len(self.structures) > 8)
        return f"{self.message} Structures: {listed}"


def check_labels(data: Dataset, same: Identities) -> list[Finding]:
    """What is suspect in the structures and labels. All of them stay in use."""
    batch, labels = data.batch, data.labels
    energies = pd.Series(labels.energy).groupby(same.geometry)
    spread = (energies.transform("max") - energies.transform("min")).to_numpy()
    deviation = np.abs(beyond_composition(batch, labels.energy)[0]) / np.sqrt(batch.sizes)
    largest = batch.longest(np.nan_to_num(labels.forces))
    net = np.linalg.norm(batch.total(labels.forces), axis=1)
    return _found(
        ("duplicate", "repeat an earlier geometry", pd.Series(same.geometry).duplicated()),
        ("duplicate", "have a copy whose energy differs by over 0.01 eV", spread > 0.01),
        (
            "outlier",
            "have an energy far from that of their formula",
            deviation > max(OUTLYING * np.median(deviation), 0.1),
        ),
        (
            "outlier",
            "have a force far above the others'",
            largest > max(OUTLYING * np.median(largest), LARGE_FORCE),
        ),
        ("outlier", "have forces that do not sum to zero", net > np.maximum(largest, 0.1)),
        (
            "outlier",
            "have atomic charges that do not sum to their total charge",
            np.abs(batch.total(labels.charges) - batch.charge) > 0.2,
        ),
    )


def single_atoms(data: Dataset) -> np.ndarray:
    """[structures] Isolated atoms, which many sets hold for their references."""
    roomy = np.abs(np.linalg.det(data.batch.cells)) > ROOMY
    return (data.batch.sizes == 1) & (roomy | ~data.batch.pbc.any(axis=1))


def mend_split(
    data: Dataset, same: Identities, roles: np.ndarray, *, by_molecule: bool
) -> list[Finding]:
    """Change `roles` so that no geometry has two, and all that is held out can be predicted."""
    alone = single_atoms(data)
    unknown = (roles == UNUSED) & (stated_roles(data) == UNUSED)
    roles[alone] = UNUSED
    leaked = np.zeros(len(data), bool)
    for role, below in ((TEST, (VALIDATION, TRAINING)), (VALIDATION, (TRAINING,))):
        leaked |= np.isin(roles, below) & np.isin(same.geometry, same.geometry[roles == role])
    roles[leaked] = UNUSED
    held_out, trained = np.isin(roles, (VALIDATION, TEST)), roles == TRAINING
    seen = held_out & np.isin(same.molecule, same.molecule[trained])
    rows = [
        ("unused", "are single atoms, and are left out, as the references are fitted", alone),
        ("unused", f"have a split that is none of {', '.join(NAMES)}, and are left out", unknown),
        ("leak", "are copies of held-out ones, and are left out", leaked),
        ("leak", "are held out, but their molecules are also trained on", seen & by_molecule),
    ]
    forced = np.isfinite(data.batch.total(data.labels.forces)).any(axis=1)
    if (forced & trained).any() and not forced[roles == VALIDATION].any():
        text = "have no forces to validate on, so the model gets no forces_std"
        rows.append(("missing forces", text, roles == VALIDATION))
    elements, charge = np.unique(data.batch.numbers), data.batch.charge
    for number, holds in zip(elements, element_counts(data.batch, elements).T > 0, strict=True):
        symbol, n_trained = chemical_symbols[number], (holds & trained).sum()
        if not n_trained:
            text = f"hold {symbol}, which no training structure does, and are left out"
            rows.append(("missing element", text, holds & held_out))
            roles[holds] = UNUSED
        elif n_trained < RARE <= trained.sum() / 4:
            rows.append(("rare element", f"alone teach the model {symbol}", holds & trained))
    if trained.any():
        beyond = held_out & ((charge < charge[trained].min()) | (charge > charge[trained].max()))
        rows.append(("missing charge", "have a charge beyond training's, and are left out", beyond))
        roles[beyond] = UNUSED
    return _found(*rows)


def _found(*rows: tuple[str, str, np.ndarray]) -> list[Finding]:
    return [
        Finding(kind, f"{kind.capitalize()}: {len(listed):,} structure(s) {text}.", listed)
        for kind, text, chosen in rows
        if len(listed := np.flatnonzero(chosen))
    ]
