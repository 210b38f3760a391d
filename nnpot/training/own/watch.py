"""Validation while training runs: the learning curve, the best weights, and early stopping."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from nnpot.models.model import Model
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.loop import Schedule, Standing
from nnpot.training.order import ATOMS_PER_PASS
from nnpot.training.team import Team
from nnpot.training.uncertainty import measure_errors

CHECKS = 40
"""In a whole schedule."""
COOLING = 0.75
"""After a stall, training goes on for this share of its time so far."""
LONGEST_MEAN = 40
"""Steps. Over more the weights wander so far that their mean is a worse model than any of them."""
FEWEST_STEPS = 25
"""Between two checks."""
TRAINED_PER_CHECKED = 8
"""Atoms, at least, so that checks take little of the time."""
CHECKED_ATOMS = 10_000
COLUMNS = [
    "step",
    "epoch",
    "minutes",
    "training_loss",
    "energy_mae",
    "force_mae",
    "validation_loss",
]


class EarlyStopping:
    """A `Watcher`. It validates a running mean of the weights, which a high rate does not shake.

    Parameters
    ----------
    patience
        Checks without a new best, after which training cools down and ends.
    """

    def __init__(
        self,
        model: Model,
        validation: Dataset,
        schedule: Schedule,
        team: Team,
        *,
        patience: int,
        n_training: int,
    ) -> None:
        self._weights = [weight.detach() for weight in model.network.parameters()]
        self._probe = replace(model, network=copy.deepcopy(model.network))
        self._data = validation.sample_atoms(CHECKED_ATOMS)
        # A Coulomb network predicts from ten orders of each matrix.
        checked = len(self._data.batch.numbers) * (1 if model.network.shape.is_smooth else 10)
        repaid = TRAINED_PER_CHECKED * checked / (ATOMS_PER_PASS * schedule.passes)
        self._gap, self._schedule, self._team = max(FEWEST_STEPS, repaid), schedule, team
        self._patience, self._n_training = patience, n_training
        self.state: dict[str, Any] = {
            "mean": [],
            "best": [],
            "rows": [],
            "stale": 0,
            "due": 1,
            "stalled": None,
        }

    def cooling(self, fraction: float) -> float:
        """See `Watcher`. The error may only have stalled for a high rate, so that falls first."""
        if (stalled := self.state["stalled"]) is None:
            return 1.0
        return 1 - (fraction - stalled) / (COOLING * stalled)

    @property
    def history(self) -> pd.DataFrame:
        """A row for each check, in eV and eV/Å."""
        return pd.DataFrame(self.state["rows"], columns=COLUMNS)

    def __call__(self, standing: Standing) -> None:
        state, is_last = self.state, standing.fraction >= 1 or self.cooling(standing.fraction) <= 0
        state["mean"] = [
            mean.to(self._weights[0].device) for mean in state["mean"] or self._weights
        ]
        share = 1.0 if is_last else 1 / min(LONGEST_MEAN, max(1, standing.step / CHECKS))
        state["mean"] = list(torch._foreach_lerp(state["mean"], self._weights, share))
        waited = standing.step - (state["rows"][-1][0] if state["rows"] else 0)
        if is_last or (CHECKS * standing.fraction >= state["due"] and waited >= self._gap):
            errors = self._team.lead(self._validate)
            is_best = all(errors[-1] < row[-1] for row in state["rows"])
            state["stale"] = 0 if is_best else state["stale"] + 1
            if state["stale"] >= self._patience and state["stalled"] is None:
                state["stalled"] = standing.fraction
            state["best"] = state["mean"] if is_best else state["best"]
            state["due"] = int(CHECKS * standing.fraction) + 1
            epoch, minutes = standing.structures / self._n_training, standing.seconds / 60
            state["rows"].append([standing.step, epoch, minutes, standing.loss, *errors])

    def restore_best(self) -> None:
        """Give the network the weights that validated best."""
        for weight, best in zip(self._weights, self.state["best"], strict=True):
            weight.copy_(best)

    def _validate(self) -> list[float]:
        """The mean errors of energies and force components, and their sum as the loss weighs it."""
        for weight, mean in zip(self._probe.network.parameters(), self.state["mean"], strict=True):
            weight.detach().copy_(mean)
        mode: Any = "auto" if self._schedule.compiled else "never"
        engine = Engine(self._probe, device=self._weights[0].device, compile=mode, bare=True)
        found = measure_errors(engine, self._data)
        energy = float(np.abs(found["energy"].errors).mean())
        if "force" not in found:
            return [energy, float("nan"), energy]
        force = float(np.abs(found["force"].errors).mean())
        weight = self._schedule.energy_weight[1] / self._data.batch.sizes.mean()
        # A vector is twice as long as its components are large.
        return [energy, force, float(2 * force + weight * energy)]
