"""Fitting the committees of last layers, whose spread is the uncertainty."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch

from nnpot.errors import InputError
from nnpot.models.model import Calibration, Committee, Model
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import VALIDATION_ONE_IN, Dataset
from nnpot.training.noise import fit_noise
from nnpot.training.predictions import predict

COVERAGE, Z_OF_COVERAGE = 0.9, 1.645
PRIOR = 3e-4
"""How firmly the members stay at their start, which keeps them apart where data are few."""
MOST_STRUCTURES, MOST_ATOMS = 40_000, 150_000
LEAST_SHARE = 0.05
"""Of the held-out errors' variance stays with a committee, so that it can still rise."""
UNITS = {"energy": "eV", "force": "eV/Å"}


Quantity = Literal["energy", "force"]


class Errors(NamedTuple):
    """Of structures or atoms.

    Attributes
    ----------
    last : [cases, head]
        The last hidden layer, summed over a structure.
    errors : [cases, 1 or 3]
    atoms, owner : [atoms, head], [atoms]
        That layer for each of their atoms, and its case.
    """

    last: np.ndarray
    errors: np.ndarray
    atoms: np.ndarray
    owner: np.ndarray


def with_uncertainty(engine: Engine, data: Dataset) -> Model:
    """`fit_uncertainty` on the labels' own split. Half of validation sets the scale."""
    training, validation = data.split()
    scaling = scaling_half(validation)
    if min(len(training), scaling.sum()) < 4:
        raise InputError("The labels hold too few molecules to validate on. Label more.")
    fitted = measure_errors(engine, training.sample(MOST_STRUCTURES))
    scaled = measure_errors(engine, validation.select(np.flatnonzero(scaling)))
    return calibrated(
        fit_uncertainty(engine.model, fitted, scaled, noise=bool(engine.model.noise)),
        measure_errors(engine, validation),
        "the validation labels",
    )


def fit_uncertainty(
    model: Model,
    training: dict[Quantity, Errors],
    held_out: dict[Quantity, Errors],
    *,
    noise: bool = False,
) -> Model:
    """The model with committees that are fitted to training errors and scaled on held-out ones.

    With `noise` it also learns the labels' variance, and the committees cover only what is left.
    """
    committees: dict[str, Committee] = {}
    weights: dict[str, np.ndarray] = {}
    for name in (name for name in training if name in held_out):
        own, other = training[name], held_out[name]
        members, sizes = fit_members(own.last, own.errors), np.abs(other.errors)
        spread = Committee(members).spread(other.last)[:, None] + 1e-30
        scale = float(np.quantile(sizes / spread, COVERAGE) / Z_OF_COVERAGE)
        if noise:
            weights[name] = fit_noise(own.atoms, own.owner, (own.errors**2).mean(axis=1))
            variance = replace(model, noise=weights).label_variance(name, other.atoms)
            excess = max(1.0, np.mean(sizes**2 / np.bincount(other.owner, variance)[:, None]))
            # Fitting hides as much of the noise in training errors as it adds to held-out ones.
            weights[name][-1] += np.log(excess) / 2
            scale *= max(1 - excess**-0.5, LEAST_SHARE) ** 0.5
        committees[name] = Committee(members * scale)
    return replace(model, committees=committees, noise=weights)


def calibrated(model: Model, errors: dict[Quantity, Errors], reference: str) -> Model:
    """The model, with a record of these errors."""
    own = {name: Calibration.of(e.errors, UNITS[name], reference) for name, e in errors.items()}
    return replace(model, calibrations=model.calibrations | own)


def scaling_half(validation: Dataset) -> np.ndarray:
    """[structures] True for those that set the committees' scale. The others can test it."""
    return validation.group // VALIDATION_ONE_IN % 2 == 0


def measure_errors(engine: Engine, data: Dataset) -> dict[Quantity, Errors]:
    """The ``energy`` errors of the structures, and the ``force`` errors of atoms that have one."""
    found, batch = predict(engine, data), data.batch
    missed = (found.energy - data.labels.energy)[:, None]
    errors: dict[Quantity, Errors] = {
        "energy": Errors(batch.total(found.last), missed, found.last, batch.owner)
    }
    missed = found.forces - data.labels.forces
    if (known := np.isfinite(missed).all(axis=1)).any():
        last = found.last[known]
        errors["force"] = Errors(last, missed[known], last, np.arange(len(last)))
    return errors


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
