"""Making a model from molecules and a teacher: sample, label, train, explore, and train on."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch
from ase import Atoms
from filelock import FileLock, Timeout

from nnpot.errors import InputError
from nnpot.files import replacing
from nnpot.models.config import Architecture
from nnpot.models.model import Model
from nnpot.models.storage import load
from nnpot.progress import Progress, silent
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_elements
from nnpot.runtime.devices import choose_device
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.exploration import explore
from nnpot.training.labelling import label_conformers
from nnpot.training.loop import Schedule, prepare, train
from nnpot.training.references import less_references, starting_point
from nnpot.training.teacher import Teacher
from nnpot.training.uncertainty import with_uncertainty

FORMAT = 1
STAGES = ((0.7, 0.3), (0.15, 0.6), (0.15, 1.0))
"""The share of the labels that each stage makes, and how far the training has come at its end."""
FINE_TUNING = Schedule(learning_rate=2e-3, passes=1, energy_weight=(0.5, 3.0))
MODEL_FILE = "model.safetensors"


@dataclass(frozen=True, kw_only=True)
class Budget:
    """How much work to do.

    Attributes
    ----------
    labels
        Structures for the teacher to label, at least.
    minutes
        Of training.
    compiled
        Whether to compile the training step, which repays itself within two minutes.
    """

    labels: int = 3000
    minutes: float = 6.0
    seed: int = 0
    compiled: bool = True

    def __post_init__(self) -> None:
        if not (self.labels > 0 and 0 < self.minutes < 1e6 and self.seed >= 0):
            raise InputError("Give a number of labels and of minutes above 0, and a seed from 0.")


def distill(
    molecules: Sequence[Atoms],
    teacher: Teacher,
    folder: str | os.PathLike[str],
    *,
    start: Model | None = None,
    budget: Budget | None = None,
    device: str | torch.device = "auto",
    progress: Progress = silent,
) -> Model:
    """Train a model for these molecules, and write it to `folder`. Call it again to resume.

    Parameters
    ----------
    molecules
        With their total charge in ``info``. Their conformers and vibrations are sampled.
    start
        A model to fine-tune. Without one, training starts from random weights.
    """
    folder, budget, batch = Path(folder), budget or Budget(), Batch.from_atoms(molecules)
    if batch.pbc.any():
        raise InputError(
            "Periodic structures cannot be distilled from. Give molecules or clusters."
        )
    if ((batch.total(batch.numbers) - batch.charge) % 2).any():
        raise InputError("A molecule has an odd number of electrons. Check charges and hydrogens.")
    if start is not None:
        check_elements(start, batch.numbers)
    teacher.bind(batch)
    plan = {
        "format": FORMAT,
        "molecules": zlib.crc32(batch.numbers.tobytes() + batch.charge.tobytes()),
        "teacher": teacher.level_of_theory,
        "start": None if start is None else zlib.crc32(start.references.tobytes()),
        **asdict(budget),
    }
    device = choose_device(device)
    _claim(folder, plan)
    try:
        with FileLock(folder / ".lock", blocking=False):
            if not (folder / MODEL_FILE).exists():
                job = _Job(molecules, teacher, folder, budget, device, progress)
                job.run(start).save(folder / MODEL_FILE)
    except Timeout:
        raise InputError(f"Another run is at work in {folder}. Wait for it to end.") from None
    return load(folder / MODEL_FILE)


def _claim(folder: Path, plan: dict[str, object]) -> None:
    """Make the folder, or check that it holds this same job."""
    record = folder / "plan.json"
    if record.is_file():
        earlier = json.loads(record.read_text(encoding="utf-8"))
        for name in (name for name in plan if earlier.get(name) != plan[name]):
            raise InputError(
                f"{folder} holds a run that differs in its {name}. Repeat its command to resume "
                "it, or choose another folder."
            )
    elif folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(record) as path:
        path.write_text(json.dumps(plan), encoding="utf-8")
    (folder / "labels").mkdir(exist_ok=True)


@dataclass(frozen=True)
class _Job:
    molecules: Sequence[Atoms]
    teacher: Teacher
    folder: Path
    budget: Budget
    device: torch.device
    progress: Progress

    def run(self, start: Model | None) -> Model:
        elements = tuple(sorted({int(z) for atoms in self.molecules for z in atoms.numbers}))
        shape = Architecture(elements=elements) if start is None else start.network.shape
        schedule = replace(
            Schedule() if start is None else FINE_TUNING,
            minutes=self.budget.minutes,
            seed=self.budget.seed,
            compiled=self.budget.compiled,
        )
        if schedule.compiled:
            prepare(shape, self.device)
        data = self._label(0, partial(label_conformers, self.molecules, self.teacher))
        if not (first := self.folder / "start.safetensors").exists():
            starting_point(start or shape, data, self.teacher.level_of_theory).save(first)
        model = load(first)
        model.network.to(self.device)

        for stage, (_, until) in enumerate(STAGES):
            if stage:
                student = self._engine(with_uncertainty(self._engine(model), data))
                data = self._label(stage, partial(explore, student, self.teacher, data))
            train(
                model.network,
                less_references(data.split()[0], model),
                schedule,
                until=until,
                checkpoint=self.folder / "checkpoint.pt",
                on_step=lambda state: self.progress("Training", int(1000 * state.fraction), 1000),
            )
        origin = "Trained" if start is None else "Fine-tuned"
        description = f"{origin} on {len(data):,} structures of {len(self.molecules):,} molecule(s)"
        return replace(with_uncertainty(self._engine(model), data), description=description)

    def _engine(self, model: Model) -> Engine:
        return Engine(
            model, device=self.device, compile="auto" if self.budget.compiled else "never"
        )

    def _label(self, stage: int, make: Callable[[np.random.Generator], Dataset]) -> Dataset:
        """Make the stage's shards that are missing, and return all labels."""
        wanted, done = round(STAGES[stage][0] * self.budget.labels), 0
        for shard in count():
            self.progress("Exploring" if stage else "Labelling", done, wanted)
            path = self.folder / "labels" / f"stage{stage}_{shard:05d}.npz"
            if not path.exists():
                part = make(np.random.default_rng([self.budget.seed, stage, shard]))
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
