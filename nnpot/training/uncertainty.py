"""Fitting the committees of last layers, whose spread is the uncertainty."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from nnpot.errors import InputError
from nnpot.models.model import Calibration, Committee, Model
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import VALIDATION_ONE_IN, Dataset
from nnpot.training.references import less_references

COVERAGE, Z_OF_COVERAGE = 0.9, 1.645
PRIOR = 3e-4
"""How firmly the members stay at their start, which keeps them apart where data are few."""
MOST_STRUCTURES, MOST_ATOMS = 40_000, 150_000


class Errors(NamedTuple):
    """The last hidden layer [cases, head] of structures or atoms, and errors [cases, 1 or 3]."""

    last: np.ndarray
    errors: np.ndarray


def with_uncertainty(engine: Engine, data: Dataset) -> Model:
    """The engine's model with both committees, and the errors of its energies and forces.

    The members are fitted to training errors, and scaled on half of the validation set.
    """
    training, validation = data.split()
    scaling = scaling_half(validation)
    if min(len(training), scaling.sum()) < 4:
        raise InputError("The labels hold too few molecules to validate on. Label more.")
    fitted = measure_errors(engine, training.sample(MOST_STRUCTURES))
    validated = measure_errors(engine, validation)
    scales = {"energy": scaling, "force": scaling[validation.batch.owner]}
    committees, calibrations = {}, dict(engine.model.calibrations)
    for name, unit in (("energy", "eV"), ("force", "eV/Å")):
        members = fit_members(*fitted[name])
        last, errors = (column[scales[name]] for column in validated[name])
        ratios = np.abs(errors) / Committee(members).spread(last)[:, None]
        committees[name] = Committee(members * float(np.quantile(ratios, COVERAGE) / Z_OF_COVERAGE))
        calibrations[name] = Calibration.of(validated[name].errors, unit, "the validation labels")
    return replace(engine.model, committees=committees, calibrations=calibrations)


def scaling_half(validation: Dataset) -> np.ndarray:
    """[structures] True for those that set the committees' scale. The others can test it."""
    return validation.group // VALIDATION_ONE_IN % 2 == 0


def measure_errors(engine: Engine, data: Dataset) -> dict[str, Errors]:
    """The ``energy`` errors of the structures, and the ``force`` errors of their atoms."""
    data = less_references(data, engine.model)
    columns = []
    for rows in data.batch.chunks(5000):
        result = engine(part := data.batch.select(rows))
        columns.append((part.total(result.last), result.energy, result.last, result.forces))
    summed, energy, last, forces = map(np.concatenate, zip(*columns, strict=True))
    return {
        "energy": Errors(summed, (energy - data.labels.energy)[:, None]),
        "force": Errors(last, forces - data.labels.forces),
    }


def fit_members(last: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """[head, members] whose spread is proportional to the size of the errors.

    It starts from the Laplace approximation, with one member along each principal axis, and then
    maximises the likelihood of the errors under a double exponential, for their tails are heavy.
    """
    rows = np.random.default_rng(0).permutation(len(last))[:MOST_ATOMS]
    last, sizes = last[rows].astype(float), np.abs(errors[rows]).mean(axis=1)
    values, axes = np.linalg.eigh(last.T @ last / len(last))
    whitening = axes / np.sqrt(values + 1e-6 * values[-1])
    features = torch.tensor(last @ whitening, dtype=torch.float32)
    targets = torch.tensor(sizes / sizes.mean(), dtype=torch.float32)
    start = torch.eye(len(values)) / len(values) ** 0.5
    members = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([members], lr=3e-3)
    for _ in range(150):
        optimiser.zero_grad()
        spread = torch.linalg.vector_norm(features @ members, dim=1) + 1e-3
        loss = (targets / spread + spread.log()).mean()
        (loss + PRIOR * len(values) * ((members - start) ** 2).sum()).backward()
        optimiser.step()
    return (whitening @ members.detach().numpy()).astype(np.float32)
