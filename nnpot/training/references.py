"""The part of the energy that only counts atoms."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nnpot.models.config import Architecture
from nnpot.models.network import Network
from nnpot.runtime.batch import Batch
from nnpot.training.dataset import Dataset


def starting_point(
    shape: Architecture, data: Dataset, *, seed: int = 0
) -> tuple[Network, np.ndarray, Dataset]:
    """An untrained network, least-squares element references in eV, and the data without them."""
    charge = data.batch.charge
    # Ions of both signs cost energy; a column for that keeps it out of the elements' values.
    columns = np.c_[_counts(data.batch, shape.elements), charge, np.abs(charge)]
    solution = np.linalg.lstsq(columns, data.labels.energy, rcond=None)[0]
    network, references = Network(shape, seed=seed), solution[:-2]
    network.energy_per_charge.data.fill_(solution[-2])
    return network, references, less_references(data, shape.elements, references)


def less_references(data: Dataset, elements: tuple[int, ...], references: np.ndarray) -> Dataset:
    """`data` with the energies that the network has to give."""
    energy = data.labels.energy - _counts(data.batch, elements) @ references
    return replace(data, labels=replace(data.labels, energy=energy))


def _counts(batch: Batch, elements: tuple[int, ...]) -> np.ndarray:
    return np.array([batch.total((batch.numbers == z).astype(float)) for z in elements]).T
