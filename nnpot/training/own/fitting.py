"""One model from one split of the data, in one folder."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from nnpot.files import replacing
from nnpot.models.base import EnergyNetwork
from nnpot.models.config import Architecture
from nnpot.models.model import Model
from nnpot.models.storage import load
from nnpot.progress import Progress
from nnpot.runtime.devices import Threads
from nnpot.runtime.engine import Engine
from nnpot.training import loop
from nnpot.training.dataset import Dataset
from nnpot.training.folder import CHECKPOINT_FILE, START_FILE
from nnpot.training.own.figures import draw_learning
from nnpot.training.own.settings import Settings
from nnpot.training.own.watch import COLUMNS, EarlyStopping
from nnpot.training.references import less_references, starting_point
from nnpot.training.team import Team
from nnpot.training.uncertainty import calibrated, fit_uncertainty, measure_errors

HISTORY_FILE = "learning.csv"
FITTED_ATOMS = 100_000
"""Of the training set, to whose errors the uncertainty is fitted."""


@dataclass(frozen=True)
class Fit:
    """The labels are less any baseline. Under ``torchrun`` only the first process uses `folder`."""

    base: Architecture | Model
    training: Dataset
    validation: Dataset
    settings: Settings
    folder: Path
    device: torch.device
    progress: Progress

    @property
    def schedule(self) -> loop.Schedule:
        """See `Settings.schedule`."""
        return self.settings.schedule(self.training, fine_tuning=isinstance(self.base, Model))

    def engine(self, model: Model) -> Engine:
        """One that starts no compiler after a short run."""
        mode = "auto" if self.schedule.compiled else "never"
        return Engine(model, device=self.device, compile=mode, bare=True)  # type: ignore[arg-type]

    def run(self, team: Team) -> Model:
        """The trained model, with its uncertainty."""
        model, history = team.lead(self._first_model), pd.DataFrame(columns=COLUMNS)
        if self.settings.family != "coulomb-kernel":
            history = self._descend(model, team)
        return team.lead(lambda: self._finished(model, history))

    def _first_model(self) -> Model:
        if not (path := self.folder / START_FILE).exists():
            base = self.engine(self.base) if isinstance(self.base, Model) else self.base
            theory, seed = self.settings.level_of_theory, self.settings.seed
            model = starting_point(base, self.training, theory, seed=seed)
            if not model.network.shape.is_smooth:
                return self._with_matrices(model)
            model.save(path)
        return load(path)

    def _with_matrices(self, model: Model) -> Model:
        from nnpot.training.own.coulomb_fit import binarising_network, fit_kernel

        self.progress("Coulomb matrices", 0, None)
        shape, per_charge = model.network.shape, model.network.energy_per_charge
        network: EnergyNetwork
        if shape.family == "coulomb-kernel":
            parts = [less_references(part, model) for part in (self.training, self.validation)]
            left = (p.labels.energy - per_charge.item() * p.batch.charge for p in parts)
            network = fit_kernel(shape, *(p.relabelled(energy=next(left)) for p in parts))
        else:
            network = binarising_network(shape, self.training, self.settings.seed)
        network.energy_per_charge = per_charge
        return replace(model, network=network)

    def _descend(self, model: Model, team: Team) -> pd.DataFrame:
        data, schedule = less_references(self.training, model), self.schedule
        if model.has_charges and not data.has("charges"):
            # Without labels the charges of a fine-tuned model would drift, so it keeps its own.
            engine, parts = self.engine(model), map(data.batch.select, data.batch.chunks(1000))
            data = data.relabelled(charges=np.concatenate([engine(p).charges for p in parts]))
        model.network.to(self.device)
        watcher = EarlyStopping(
            model,
            self.validation,
            schedule,
            team,
            patience=self.settings.patience,
            n_training=len(data),
        )
        self.progress("Compiling" if schedule.compiled else "Training", 0, None)
        with Threads(0):
            loop.train(
                model.network,
                data,
                schedule,
                checkpoint=self.folder / CHECKPOINT_FILE,
                on_step=lambda state: self.progress("Training", int(1000 * state.fraction), 1000),
                watcher=watcher,
                team=team,
            )
        watcher.restore_best()
        model.network.cpu()
        return watcher.history

    def _finished(self, model: Model, history: pd.DataFrame) -> Model:
        self.progress("Uncertainty", 0, None)
        engine = self.engine(model)
        held_out = measure_errors(engine, self.validation)
        with replacing(self.folder / HISTORY_FILE) as path:
            history.to_csv(path, index=False)
        if len(history):
            draw_learning(history, self.folder / "learning.png")
            fitted = measure_errors(engine, self.training.sample_atoms(FITTED_ATOMS))
            model = fit_uncertainty(model, fitted, held_out, noise=self.settings.noise)
        verb = "Fine-tuned" if isinstance(self.base, Model) else "Trained"
        return replace(
            calibrated(model, held_out, "the validation labels"),
            description=f"{verb} on {len(self.training):,} structures",
            baseline=self.settings.baseline or "",
        )
