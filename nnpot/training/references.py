"""The part of the energy that only counts atoms, and the model that training starts from."""

from __future__ import annotations

import copy
from collections.abc import Iterable

import numpy as np

from nnpot.models.config import Architecture
from nnpot.models.families import build_network
from nnpot.models.model import Model
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset

NON_METALS = (1, 2, *range(5, 11), *range(14, 19), *range(32, 37), 52, 53, 54)
METALS = np.setdiff1d(np.arange(1, 119), NON_METALS)


def starting_point(
    base: Architecture | Engine, data: Dataset, level_of_theory: str, *, seed: int = 0
) -> Model:
    """A new network, or a copy of an engine's, with its references fitted to `data`.

    It covers the elements and charges of the data, and no more.
    """
    if isinstance(base, Engine):
        network, references = copy.deepcopy(base.model.network), base.model.references
        data_left = less_references(data.sample(5000), base.model)
        batch = data_left.batch
        parts = (base.energies(batch.select(rows))[0] for rows in batch.chunks(2000))
        unexplained = data_left.labels.energy - batch.total(np.concatenate(list(parts)))
    else:
        network, references = build_network(base, seed=seed), np.zeros(len(base.elements))
        batch, unexplained = data.batch, data.labels.energy
    columns = np.c_[element_counts(batch, network.shape.elements), batch.charge]
    # Ions of both signs cost energy; a column for that keeps it out of the elements' values.
    both_signs = batch.charge.min() < 0 < batch.charge.max() and not isinstance(base, Engine)
    columns = np.c_[columns, both_signs * np.abs(batch.charge)]
    # With one charge for all, that charge's energy could not be told from the elements'.
    columns[:, -2] *= np.ptp(batch.charge) > 0
    solution = _robust_fit(columns, unexplained)
    network.energy_per_charge.data += solution[-2]
    electrons = data.batch.total(data.batch.numbers) - data.batch.charge
    return Model(
        network=network,
        references=references + solution[:-2],
        elements=tuple(np.unique(data.batch.numbers).tolist()),
        charge_range=(int(data.batch.charge.min()), int(data.batch.charge.max())),
        level_of_theory=level_of_theory,
        has_charges=data.has("charges") or (isinstance(base, Engine) and base.model.has_charges),
        closed_shells=not (electrons % 2).any() and not np.isin(data.batch.numbers, METALS).any(),
    )


def element_counts(batch: Batch, elements: Iterable[int]) -> np.ndarray:
    """[structures, elements]"""
    return np.stack([batch.total(1.0 * (batch.numbers == number)) for number in elements], axis=1)


def beyond_composition(batch: Batch, energies: np.ndarray) -> tuple[np.ndarray, int]:
    """[structures] What formula and charge leave unexplained, and its degrees of freedom."""
    columns = np.c_[element_counts(batch, np.unique(batch.numbers)), batch.charge]
    free = len(batch) - int(np.linalg.matrix_rank(columns))
    return energies - columns @ _robust_fit(columns, energies), free


def _robust_fit(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Least squares with Huber's weights, so that a failed calculation does not move it."""
    weights = np.ones(len(values))
    for _ in range(6):
        solution = np.linalg.lstsq(weights[:, None] * columns, weights * values, rcond=None)[0]
        misses = np.abs(values - columns @ solution)
        weights = np.maximum(1.0, misses / (5 * np.median(misses) + 1e-9)) ** -0.5
    return solution


def less_references(data: Dataset, model: Model) -> Dataset:
    """`data` with the energies that the model's network has to give."""
    references = data.batch.total(model.reference_energies(data.batch.numbers))
    return data.relabelled(energy=data.labels.energy - references)
