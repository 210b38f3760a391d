"""The settings of a training run, and the defaults that follow from its data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from nnpot.errors import InputError, check_choice, check_range
from nnpot.models.config import Architecture, Family
from nnpot.models.families import PUBLISHED
from nnpot.models.model import BASELINES
from nnpot.models.storage import resolve
from nnpot.training.dataset import Dataset
from nnpot.training.loop import Schedule
from nnpot.training.order import ATOMS_PER_PASS

WORTH_COMPILING = 0.6
"""Minutes of training, in which plain PyTorch loses as much time as the compiler takes."""
STEPS_PER_MINUTE = 1000
"""About, for one pass."""
SIZES = ("layers", "features", "hidden", "channels", "first_channels", "radial", "moments", "head")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What `nnpot.train` takes as keywords. docs/training.md describes each."""

    family: Family = "nnpot"
    architecture: Mapping[str, Any] = field(default_factory=dict)
    baseline: str | None = None
    noise: bool = False
    split_by: str = "auto"
    size: int | None = None
    minutes: float = 10.0
    epochs: float | None = None
    patience: int = 10
    learning_rate: float | None = None
    energy_weight: float | None = None
    level_of_theory: str = "not stated"
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("family", self.family, list(PUBLISHED))
        check_choice("split", self.split_by, ("auto", "molecule", "frame"))
        if self.baseline is not None:
            check_choice("baseline", self.baseline, BASELINES)
        limits = {
            "size": (5, 1e9),
            "minutes": (0.001, 1e6),
            "epochs": (0.001, 1e9),
            "patience": (1, 1e9),
            "learning_rate": (0, 1),
            "energy_weight": (0, 1e6),
            "seed": (0, 2**32),
        }
        for name, (lowest, highest) in limits.items():
            if (value := getattr(self, name)) is not None:
                check_range(name.replace("_", " "), value, lowest, highest)
        fixed = ("elements", "family", "largest", "terms")
        for name, value in self.architecture.items():
            check_choice(
                "setting", name, [f.name for f in fields(Architecture) if f.name not in fixed]
            )
            if not isinstance(value, int | type(getattr(Architecture, name))):
                raise InputError(f"The setting {name} is {value!r}. Give a number of its kind.")
            lowest = (
                2 if name in ("radial", "cutoff", "long_cutoff", "coulomb_order") else name in SIZES
            )
            check_range(name, value, lowest, 20 if "cutoff" in name else 4096)
        if self.noise and self.family == "coulomb-kernel":
            raise InputError("A kernel has no hidden layer to learn noise from. Leave out noise.")

    def shape(self, data: Dataset) -> Architecture:
        """Of a new network. A Coulomb-matrix model's still lacks its sizes."""
        elements = tuple(np.unique(data.batch.numbers).tolist())
        # With the bundled model's rows, one compiled program serves all organic data.
        if set(elements) <= set(usual := resolve(None).elements):
            elements = usual
        changes = {**PUBLISHED[self.family], **self.architecture}
        shape = Architecture(elements=elements, family=self.family, **changes)
        if shape.family != "nnpot":
            return replace(shape, long_cutoff=shape.cutoff)
        reach, passed = max(shape.long_cutoff, shape.cutoff), min(shape.passed, shape.moments)
        return replace(shape, long_cutoff=reach, passed=passed)

    def schedule(self, training: Dataset, *, fine_tuning: bool) -> Schedule:
        """The length that was asked for, with the batch, rate and weights that suit the data."""
        per_epoch = len(training.batch.numbers) / ATOMS_PER_PASS
        if self.family == "coulomb-network":
            usual = Schedule(passes=4, learning_rate=1.5e-3, weight_decay=0.1, energy_weight=(1, 1))
        elif not training.has("forces"):
            passes = int(np.clip(per_epoch / 100, 1, 4))
            rate = 4e-3 if self.family == "nnpot" else 8e-3
            usual = Schedule(passes=passes, learning_rate=rate, energy_weight=(1, 1), rounding=0.5)
        else:
            passes = int(np.clip(per_epoch / 500, 1, 4))
            # Weights forget over some twenty epochs, which keeps small sets from being memorised.
            decay = float(np.clip(6 * passes / per_epoch, 0.01, 0.1))
            usual = Schedule(
                passes=passes,
                learning_rate=8e-3,
                weight_decay=decay,
                energy_weight=(0.3, 1.0),
                rounding=0.25,
            )
        if fine_tuning:
            usual = replace(usual, learning_rate=usual.learning_rate / 4, weight_decay=0.01)
        if self.learning_rate is not None:
            usual = replace(usual, learning_rate=self.learning_rate)
        if self.energy_weight is not None:
            usual = replace(usual, energy_weight=(0.3 * self.energy_weight, self.energy_weight))
        steps = None if self.epochs is None else math.ceil(self.epochs * per_epoch / usual.passes)
        minutes = self.minutes if steps is None else steps * usual.passes / STEPS_PER_MINUTE
        compiled = minutes >= WORTH_COMPILING
        return replace(usual, minutes=minutes, steps=steps, seed=self.seed, compiled=compiled)
