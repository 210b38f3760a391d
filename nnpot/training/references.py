"""The part of the energy that only counts atoms, and the model that training starts from."""

from __future__ import annotations

import copy
from dataclasses import replace

import numpy as np

from nnpot.models.config import Architecture
from nnpot.models.model import Model
from nnpot.models.network import Network
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset


def starting_point(base: Architecture | Engine, data: Dataset, level_of_theory: str) -> Model:
    """A new network, or a copy of an engine's, with its references fitted to `data`.

    It covers the elements and charges of the data, and no more.
    """
    if isinstance(base, Engine):
        network, references = copy.deepcopy(base.model.network), base.model.references
        data_left = less_references(data.sample(5000), base.model)
        unexplained = data_left.labels.energy - base(data_left.batch).energy
        batch = data_left.batch
    else:
        network, references = Network(base), np.zeros(len(base.elements))
        batch, unexplained = data.batch, data.labels.energy
    counts = [batch.total(1.0 * (batch.numbers == number)) for number in network.shape.elements]
    # Ions of both signs cost energy; a column for that keeps it out of the elements' values.
    both_signs = batch.charge.min() < 0 < batch.charge.max() and not isinstance(base, Engine)
    columns = np.c_[*counts, batch.charge, both_signs * np.abs(batch.charge)]
    solution = np.linalg.lstsq(columns, unexplained, rcond=None)[0]
    network.energy_per_charge.data += solution[-2]
    return Model(
        network=network,
        references=references + solution[:-2],
        elements=tuple(np.unique(data.batch.numbers).tolist()),
        charge_range=(int(data.batch.charge.min()), int(data.batch.charge.max())),
        level_of_theory=level_of_theory,
    )


def less_references(data: Dataset, model: Model) -> Dataset:
    """`data` with the energies that the model's network has to give."""
    references = data.batch.total(model.reference_energies(data.batch.numbers))
    return replace(data, labels=replace(data.labels, energy=data.labels.energy - references))
