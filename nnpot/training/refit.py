"""Everything that is fitted on top of a trained network, in one call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from nnpot.errors import InputError
from nnpot.models.model import Calibration, Model
from nnpot.models.storage import ModelLike
from nnpot.runtime.engine import Engine
from nnpot.training.committee import fit_committee, interval_scale
from nnpot.training.dataset import Dataset
from nnpot.training.probe_fit import affinity_table, calibrate_charge, calibrate_proton
from nnpot.training.references import less_references
from nnpot.training.ring_fit import fit_readout, label_rings, read_ring_references, ring_examples

COMMITTEE_STRUCTURES = 40_000
CHARGE_STRUCTURES = 1000


def refit(
    model: ModelLike,
    data: Dataset,
    *,
    rings: Path | None = None,
    proton_affinities: Path | None = None,
    n_ring_structures: int = 6000,
    device: str | torch.device = "auto",
    progress: Callable[[str, int, int | None], None] = lambda *_: None,
) -> Model:
    """The model with a new committee, ring read-out and calibrations. Its network is unchanged.

    Parameters
    ----------
    data
        The labels that it was trained on, validation molecules included.
    rings
        Reference indices. Their molecules stay out of the read-out's fit, and give its error.
        Without them the error is that against GFN2-xTB on validation molecules.
    proton_affinities
        Measured values. Without them the model keeps any calibration of that probe that it has.
    """
    engine = Engine(model, device=device)
    engine.expect_many_calls()
    model = engine.model
    calibrations = dict(model.calibrations)
    training, validation = less_references(data, model.elements, model.references).split()
    if min(len(training), len(validation)) < 20:
        raise InputError("The labels hold too few molecules to validate on. Label more.")
    checked, left_out = ([], []) if rings is None else read_ring_references(rings)

    if proton_affinities is not None:
        progress("Proton affinities", 0, None)
        calibrations["proton"] = calibrate_proton(affinity_table(engine, proton_affinities))

    progress("Uncertainty", 0, None)
    committee = fit_committee(*_energy_errors(engine, training.sample(COMMITTEE_STRUCTURES)))
    last, errors = _energy_errors(engine, validation)
    committee *= interval_scale(replace(model, committee=committee).uncertainty(last), errors)
    calibrations["energy"] = Calibration.of(errors, "eV", "the validation labels")
    calibrations["charge"] = calibrate_charge(engine, validation.sample(CHARGE_STRUCTURES))

    allowed = training.select(np.flatnonzero(~np.isin(training.group, left_out)))
    labelled = label_rings(
        allowed, n_ring_structures, lambda done: progress("Ring labels", done, n_ring_structures)
    )
    progress("Ring read-out", 0, None)
    with engine.threads(0):
        readout = fit_readout(*ring_examples(engine, labelled))
    checked = [row for row in checked if np.isin(row.atoms.numbers, model.elements).all()]
    reference = f"the {'DFT' if checked else 'GFN2-xTB'} multicentre indices"
    checked = checked or label_rings(validation, n_ring_structures // 10, lambda done: None)
    features, members, indices = ring_examples(engine, checked)
    ring_errors = (readout(features, members) - indices).detach().numpy()
    calibrations["ring"] = Calibration.of(ring_errors, "benzene units", reference)
    return replace(model, committee=committee, ring_readout=readout, calibrations=calibrations)


def _energy_errors(engine: Engine, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The summed last layer of each structure, and its energy error."""
    last, energy = [], []
    for rows in data.batch.chunks(5000):
        part = data.batch.select(rows)
        result = engine(part)
        last.append(part.total(result.last.astype(float)))
        energy.append(result.energy)
    return np.concatenate(last), np.concatenate(energy) - data.labels.energy
