"""The part of the energy that only counts atoms, and the model that training starts from."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import replace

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
    is_new = isinstance(base, Architecture)
    if isinstance(base, Engine):
        network = copy.deepcopy(base.model.network)
        # All labels move the zeros, since the sample that the network sees may lack an element.
        left = less_references(data, base.model).labels.energy
        references = base.model.references + _shifts(data.batch, network.shape.elements, left)[0]
        sample = less_references(data.sample(5000), replace(base.model, references=references))
        batch = sample.batch
        parts = (base.energies(batch.select(rows))[0] for rows in batch.chunks(2000))
        unexplained = sample.labels.energy - batch.total(np.concatenate(list(parts)))
    else:
        network, references = build_network(base, seed=seed), np.zeros(len(base.elements))
        batch, unexplained = data.batch, data.labels.energy
    by_element, by_charge = _shifts(batch, network.shape.elements, unexplained, ions_cost=is_new)
    network.energy_per_charge.data += by_charge
    has_charges = data.has("charges") or (isinstance(base, Engine) and base.model.has_charges)
    electrons = data.batch.total(data.batch.numbers) - data.batch.charge
    return Model(
        network=network,
        references=references + by_element,
        elements=tuple(np.unique(data.batch.numbers).tolist()),
        charge_range=(int(data.batch.charge.min()), int(data.batch.charge.max())),
        level_of_theory=level_of_theory,
        has_charges=has_charges and network.shape.family == "nnpot",
        closed_shells=not (electrons % 2).any() and not np.isin(data.batch.numbers, METALS).any(),
    )


def _shifts(
    batch: Batch, elements: Iterable[int], energies: np.ndarray, *, ions_cost: bool = False
) -> tuple[np.ndarray, float]:
    """The energy of each element, and of a unit of charge.

    With `ions_cost`, what ions of both signs cost is kept out of those, for a network to learn.
    """
    columns = element_counts(batch, elements)
    for column in (batch.charge, ions_cost * np.abs(batch.charge)):
        # One that the formulas already give would take hundreds of eV from the elements.
        before, after = (np.linalg.matrix_rank(c) for c in (columns, np.c_[columns, column]))
        columns = np.c_[columns, column * (after > before)]
    solution = _robust_fit(columns, energies)
    return solution[:-2], float(solution[-2])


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
