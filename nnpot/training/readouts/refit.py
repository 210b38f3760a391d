"""Everything that is fitted on top of a trained network, in one call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from nnpot.models.model import Calibration, Model
from nnpot.models.storage import ModelLike
from nnpot.progress import Progress, silent
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.readouts.probe_fit import (
    affinity_table,
    basicity_table,
    calibrate_acceptor,
    calibrate_charge,
    calibrate_donor,
    calibrate_proton,
)
from nnpot.training.readouts.ring_fit import (
    crowded,
    fit_readout,
    label_rings,
    read_ring_references,
    ring_examples,
)
from nnpot.training.uncertainty import with_uncertainty

CHARGE_STRUCTURES = 1000


def refit(
    model: ModelLike,
    data: Dataset,
    *,
    rings: Path | Sequence[Path] | None = None,
    proton_affinities: Path | None = None,
    basicities: Path | None = None,
    n_ring_structures: int = 6000,
    device: str | torch.device = "auto",
    progress: Progress = silent,
) -> Model:
    """The model with new committees, ring read-out and calibrations. Its network is unchanged.

    Parameters
    ----------
    data
        The labels that it was trained on, validation molecules included.
    rings
        Reference indices. Their molecules stay out of the read-out's fit, and give its error.
        Without them the error is that against GFN2-xTB on validation molecules.
    proton_affinities, basicities
        Measured values, the latter pKBHX. Without them the model keeps any calibration that it has
        of the proton and donor probes.
    """
    engine = Engine(model, device=device)
    engine.expect_many_calls()
    files = [
        read_ring_references(path) for path in ([rings] if isinstance(rings, Path) else rings or ())
    ]
    checked = [row for rows, _ in files for row in rows]
    left_out = [group for _, groups in files for group in groups]
    progress("Uncertainty", 0, None)
    model = with_uncertainty(engine, data)
    calibrations, (training, validation) = dict(model.calibrations), data.split()
    if proton_affinities is not None:
        progress("Proton affinities", 0, None)
        calibrations["proton"] = calibrate_proton(affinity_table(engine, proton_affinities))
    if basicities is not None:
        progress("Hydrogen-bond basicities", 0, None)
        calibrations["donor"] = calibrate_donor(basicity_table(engine, basicities))
    if acceptor := calibrate_acceptor(engine, validation):
        calibrations["acceptor"] = acceptor
    if model.has_charges:
        calibrations["charge"] = calibrate_charge(engine, validation.sample(CHARGE_STRUCTURES))

    allowed = training.select(np.flatnonzero(~np.isin(training.group, left_out)))
    labelled = label_rings(
        allowed, n_ring_structures, lambda done: progress("Ring labels", done, n_ring_structures)
    )
    progress("Ring read-out", 0, None)
    with engine.threads(0):
        readout = fit_readout(*ring_examples(engine, labelled + crowded(labelled, model.elements)))
    checked = [row for row in checked if np.isin(row.atoms.numbers, model.elements).all()]
    reference = f"the {'DFT' if checked else 'GFN2-xTB'} multicentre indices"
    checked = checked or label_rings(validation, n_ring_structures // 10, lambda done: None)
    features, members, indices = ring_examples(engine, checked)
    ring_errors = (readout(features, members) - indices).detach().numpy()
    calibrations["ring"] = Calibration.of(ring_errors, "benzene units", reference)
    return replace(model, ring_readout=readout, calibrations=calibrations)
