"""The work of a distillation: stages that each label more structures and then train on all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from ase import Atoms

from nnpot.external.base import External
from nnpot.models.config import Architecture
from nnpot.models.model import Model
from nnpot.models.storage import load
from nnpot.progress import Progress
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.folder import CHECKPOINT_FILE, START_FILE
from nnpot.training.loop import Schedule, train
from nnpot.training.references import less_references, starting_point
from nnpot.training.sampling.exploration import draw_starts, explore
from nnpot.training.sampling.guided import label_guided
from nnpot.training.sampling.labelling import label_broadly, label_conformers
from nnpot.training.sampling.library import Library
from nnpot.training.sampling.shards import Sampler, Shards
from nnpot.training.step import prepare
from nnpot.training.team import Team
from nnpot.training.uncertainty import with_uncertainty
from nnpot.workers.sharing import Workers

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
    """A run in `folder`, which takes up whatever labels and checkpoint it finds there.

    Under ``torchrun`` every process trains, and the first does the rest and alone uses the folder.
    """

    molecules: Sequence[Atoms] | Library
    teacher: External
    folder: Path
    labels: int
    schedule: Schedule
    device: torch.device
    progress: Progress
    scheduler: str | None = None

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
        team = Team.join(self.device)
        data = team.lead(lambda: self._label(0, stages[0], self._first_sampler))
        model = team.lead(lambda: self._first_model(start or shape, data))
        model.network.to(self.device)

        for index, stage in enumerate(stages):
            if index:
                sampler = partial(self._later_sampler, stage, model, data)
                data = team.lead(partial(self._label, index, stage, sampler))
            train(
                model.network,
                less_references(data.split()[0], model),
                self.schedule,
                until=stage.until,
                checkpoint=self.folder / CHECKPOINT_FILE,
                on_step=lambda state: self.progress("Training", int(1000 * state.fraction), 1000),
                team=team,
            )
        verb = "Trained" if start is None else "Fine-tuned"
        description = f"{verb} on {len(data):,} structures of {origin}"
        fitted = team.lead(lambda: with_uncertainty(self._engine(model), data))
        return replace(fitted, description=description)

    def _engine(self, model: Model, *, travels: bool = False) -> Engine:
        # An engine on a GPU would keep its job from the cluster.
        device = "cpu" if travels and self.scheduler is not None else self.device
        return Engine(model, device=device, compile="auto" if self.schedule.compiled else "never")

    def _first_model(self, start: Model | Architecture, data: Dataset) -> Model:
        if not (path := self.folder / START_FILE).exists():
            base = self._engine(start) if isinstance(start, Model) else start
            starting_point(base, data, self.teacher.level_of_theory).save(path)
        return load(path)

    def _first_sampler(self) -> Sampler:
        if isinstance(self.molecules, Library):
            n_molecules = MOLECULES_PER_SHARD
            return Sampler(
                partial(label_broadly, self.molecules, self.teacher, n_molecules=n_molecules)
            )
        # Copies leave behind any calculator that the user has attached.
        molecules = [atoms.copy() for atoms in self.molecules]
        return Sampler(partial(label_conformers, molecules, self.teacher))

    def _later_sampler(self, stage: Stage, model: Model, data: Dataset) -> Sampler:
        if stage.sampler == "guided" and isinstance(self.molecules, Library):
            lowest, highest = model.charge_range
            known = replace(
                self.molecules, elements=frozenset(model.elements), max_charge=min(-lowest, highest)
            )
            guide = self._engine(model, travels=True)
            return Sampler(
                partial(label_guided, known, self.teacher, guide, n_molecules=MOLECULES_PER_SHARD)
            )
        student = self._engine(with_uncertainty(self._engine(model), data), travels=True)
        return Sampler(partial(explore, student, self.teacher), partial(draw_starts, data))

    def _label(self, index: int, stage: Stage, sampler: Callable[[], Sampler]) -> Dataset:
        """Make the stage's shards that are missing, and return all labels."""
        shards = Shards(self.folder / "labels", index, self.schedule.seed)
        name = "Exploring" if stage.sampler == "explored" else "Labelling"
        with Workers(self.scheduler) as workers:
            wanted = round(stage.share * self.labels)
            shards.fill(wanted, sampler, workers, lambda done: self.progress(name, done, wanted))
        return Dataset.load(shards.folder)
