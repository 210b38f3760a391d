"""The work of a distillation: stages that each label more structures and then train on all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from ase import Atoms

from nnpot.errors import InputError
from nnpot.external.base import External
from nnpot.models.config import Architecture
from nnpot.models.model import Model
from nnpot.models.storage import load
from nnpot.progress import Progress
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.exploration import explore
from nnpot.training.guided import label_guided
from nnpot.training.labelling import label_broadly, label_conformers
from nnpot.training.library import Library
from nnpot.training.loop import Schedule, prepare, train
from nnpot.training.references import less_references, starting_point
from nnpot.training.uncertainty import with_uncertainty

START_FILE = "start.safetensors"
MOLECULES_PER_SHARD = 200


class Stage(NamedTuple):
    """Who chooses the structures, their share of all labels, and how far training then goes."""

    sampler: Literal["teacher", "guided", "explored"]
    share: float
    until: float


OWN_MOLECULES = (
    Stage("teacher", 0.7, 0.3),
    Stage("explored", 0.15, 0.6),
    Stage("explored", 0.15, 1),
)
GENERAL = (Stage("teacher", 0.6, 0.45), Stage("guided", 0.39, 0.8), Stage("explored", 0.01, 1))


@dataclass(frozen=True)
class Job:
    """A run in `folder`, which takes up whatever labels and checkpoint it finds there."""

    molecules: Sequence[Atoms] | Library
    teacher: External
    folder: Path
    labels: int
    schedule: Schedule
    device: torch.device
    progress: Progress

    def run(self, start: Model | None) -> Model:
        """The trained model, with its uncertainty."""
        if isinstance(self.molecules, Library):
            stages, elements = GENERAL, set(self.molecules.elements)
            origin = f"{len(set(self.molecules.smiles)):,} molecules and the chemistry around them"
        else:
            stages, elements = OWN_MOLECULES, {int(z) for a in self.molecules for z in a.numbers}
            origin = f"{len(self.molecules):,} molecule(s)"
        shape = start.network.shape if start else Architecture(elements=tuple(sorted(elements)))
        if self.schedule.compiled:
            prepare(shape, self.device)
        data = self._label(0, stages[0], self._first_shard)
        if not (first := self.folder / START_FILE).exists():
            base = shape if start is None else self._engine(start)
            starting_point(base, data, self.teacher.level_of_theory).save(first)
        model = load(first)
        model.network.to(self.device)

        for index, stage in enumerate(stages):
            if index:
                data = self._label(index, stage, self._sampler(stage, model, data))
            train(
                model.network,
                less_references(data.split()[0], model),
                self.schedule,
                until=stage.until,
                checkpoint=self.folder / "checkpoint.pt",
                on_step=lambda state: self.progress("Training", int(1000 * state.fraction), 1000),
            )
        verb = "Trained" if start is None else "Fine-tuned"
        description = f"{verb} on {len(data):,} structures of {origin}"
        return replace(with_uncertainty(self._engine(model), data), description=description)

    def _engine(self, model: Model) -> Engine:
        compiled = self.schedule.compiled
        return Engine(model, device=self.device, compile="auto" if compiled else "never")

    def _first_shard(self, rng: np.random.Generator) -> Dataset:
        if isinstance(self.molecules, Library):
            return label_broadly(self.molecules, self.teacher, rng, n_molecules=MOLECULES_PER_SHARD)
        return label_conformers(self.molecules, self.teacher, rng)

    def _sampler(
        self, stage: Stage, model: Model, data: Dataset
    ) -> Callable[[np.random.Generator], Dataset]:
        if stage.sampler == "guided" and isinstance(self.molecules, Library):
            lowest, highest = model.charge_range
            known = replace(
                self.molecules, elements=frozenset(model.elements), max_charge=min(-lowest, highest)
            )
            guide = self._engine(model)
            return partial(
                label_guided, known, self.teacher, guide, n_molecules=MOLECULES_PER_SHARD
            )
        # A resumed run that finds all its shards needs no committee.
        student = cache(lambda: self._engine(with_uncertainty(self._engine(model), data)))
        return lambda rng: explore(student(), self.teacher, data, rng)

    def _label(
        self, index: int, stage: Stage, make: Callable[[np.random.Generator], Dataset]
    ) -> Dataset:
        """Make the stage's shards that are missing, and return all labels."""
        wanted, done = round(stage.share * self.labels), 0
        for shard in count():
            self.progress("Exploring" if stage.sampler == "explored" else "Labelling", done, wanted)
            path = self.folder / "labels" / f"stage{index}_{shard:05d}.npz"
            if not path.exists():
                part = make(np.random.default_rng([self.schedule.seed, index, shard]))
                if len(part) == 0:
                    raise InputError(
                        "The teacher failed on a whole group of structures. Try it on one of the "
                        "molecules by itself."
                    )
                part.save(path)
            done += len(np.load(path)["energy"])
            if done >= wanted:
                break
        return Dataset.load(path.parent)
