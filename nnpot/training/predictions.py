"""A network's own results for labelled structures, and their errors."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from nnpot.errors import InputError
from nnpot.external.base import External
from nnpot.progress import Progress, silent
from nnpot.runtime.batch import Batch, Response
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.workers.sharing import Workers

ATOMS_PER_CALL = 1000


class Predictions(NamedTuple):
    """In eV, Å and e, with element references. Forces and stress are NaN unless they have labels.

    Attributes
    ----------
    energy : [structures]
    forces : [atoms, 3]
    charges : [atoms]
    stress : [structures, 3, 3]
    last : [atoms, head]
    """

    energy: np.ndarray
    forces: np.ndarray
    charges: np.ndarray
    stress: np.ndarray
    last: np.ndarray


def predict(engine: Engine, data: Dataset, progress: Progress = silent) -> Predictions:
    """Only what `data` has labels for, since the rest takes time."""
    batch, strained, parts = data.batch, data.has("stress"), []
    sloped = engine.network.shape.is_smooth and any(map(data.has, ("forces", "charges", "stress")))
    for rows in batch.chunks(1 if strained else ATOMS_PER_CALL):
        progress("Evaluating", int(rows[0]), len(batch))
        part, stress = batch.select(rows), np.full((len(rows), 3, 3), np.nan)
        if sloped:
            found = engine.bind(part)(part.positions, virial=strained, hidden=True)
            energies, last, forces, charges = (
                found.energies,
                found.last,
                found.forces,
                found.charges,
            )
            if found.virial is not None and (volume := abs(np.linalg.det(part.cells[0]))):
                stress[0] = found.virial / volume
        else:
            energies, last = engine.energies(part)
            forces, charges = np.full_like(part.positions, np.nan), np.full(len(last), np.nan)
        energy = part.total(energies + engine.model.reference_energies(part.numbers))
        parts.append((energy, forces, charges, stress, last))
    return Predictions(*map(np.concatenate, zip(*parts, strict=True)))


def baseline_labels(baseline: External, data: Dataset, progress: Progress = silent) -> Response:
    """The baseline's energies and forces. A long job uses all cores."""
    if data.has("stress"):
        raise InputError("A baseline gives no stress here. Add --stress-key none.")
    baseline.bind(data.batch)
    chunks, parts = data.batch.chunks(ATOMS_PER_CALL // 4), []
    with Workers() as workers:
        results = workers.map(partial(_respond, baseline), map(data.batch.select, chunks))
        for rows, result in zip(chunks, results, strict=True):
            for index in rows[np.isnan(result.energy)][:1]:
                raise InputError(f"{baseline.name} fails on structure {index}. Remove it.")
            progress("Baseline", int(rows[-1]), len(data))
            parts.append((result.energy, result.forces, result.charges))
    return Response(*map(np.concatenate, zip(*parts, strict=True)))


def _respond(baseline: External, batch: Batch) -> Response:
    return baseline(batch)
