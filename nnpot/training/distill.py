"""Making a model from molecules and a teacher: sample, label, train, explore, and train on."""

from __future__ import annotations

import os
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from ase import Atoms

from nnpot.errors import InputError
from nnpot.external.base import External
from nnpot.models.model import Model
from nnpot.models.storage import load
from nnpot.progress import Progress, silent
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_composition, check_elements
from nnpot.training.folder import MODEL_FILE, START_FILE, Plan, claim
from nnpot.training.loop import Schedule
from nnpot.training.sampling.library import Library
from nnpot.training.sampling.stages import Job
from nnpot.training.team import Team, own_device

FORMAT = 1
FROM_RANDOM = Schedule()
FINE_TUNING = Schedule(learning_rate=2e-3, passes=1, energy_weight=(0.5, 3.0))
GENERAL = Schedule(
    learning_rate=2e-3,
    weight_decay=0.02,
    passes=4,
    energy_weight=(1.5, 6.0),
    difference_weight=(4.0, 16.0),
    # The teacher's own walks are the most numerous, and their exotic ions the hardest to fit.
    chances={
        **dict.fromkeys(("molecule", "torsion", "ion pair"), 0.4),
        "cation": 0.5,
        "anion": 0.45,
        "tautomer": 0.3,
        "dimer": 0.7,
    },
)
FEWEST_GENERAL_LABELS = 20_000
"""One molecule in 80 sets the scale of the uncertainty, and fewer labels may hold none of those."""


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
    molecules: Sequence[Atoms] | Library,
    teacher: External,
    folder: str | os.PathLike[str],
    *,
    start: Model | None = None,
    budget: Budget | None = None,
    device: str | torch.device = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Model:
    """Train a model for these molecules, and write it to `folder`. Call it again to resume.

    Under ``torchrun`` every process calls it alike, and all return the model.

    Parameters
    ----------
    molecules
        With their total charge in ``info``. Their conformers and vibrations are sampled. A
        `Library` gives a general model: of its molecules' pieces, ions, dimers and solvates too.
    start
        A model to fine-tune. Without one, training starts from random weights.
    scheduler
        The address of a Dask cluster, for the labelling. Without one it uses this machine's cores.
    """
    folder, budget = Path(folder), budget or Budget()
    if isinstance(molecules, Library):
        if budget.labels < FEWEST_GENERAL_LABELS:
            raise InputError(f"A general model needs at least {FEWEST_GENERAL_LABELS:,} labels.")
        numbers, schedule = np.array(sorted(molecules.elements)), GENERAL
        identity = " ".join(molecules.smiles).encode()
        teacher.bind(Batch.from_atoms([Atoms(numbers)]))
    else:
        batch = _checked(molecules)
        numbers, schedule = batch.numbers, FROM_RANDOM if start is None else FINE_TUNING
        identity = batch.numbers.tobytes() + batch.charge.tobytes()
        teacher.bind(batch)
    check_elements(start, numbers)
    plan = {
        "format": FORMAT,
        "molecules": zlib.crc32(identity),
        "teacher": teacher.level_of_theory,
        "start": None if start is None else _fingerprint(start),
        **asdict(budget),
    }
    schedule = replace(schedule, minutes=budget.minutes, seed=budget.seed, compiled=budget.compiled)
    device = own_device(device)
    team, path = Team.join(device), folder / MODEL_FILE
    with ExitStack() as held:

        def is_finished() -> bool:
            held.callback(claim(folder, plan, partial(_with_own_start, folder, plan)).release)
            (folder / "labels").mkdir(exist_ok=True)
            return path.exists()

        if not team.lead(is_finished):
            job = Job(
                molecules, teacher, folder, budget.labels, schedule, device, progress, scheduler
            )
            model = job.run(start)
            team.lead(lambda: model.save(path))
    return team.lead(lambda: load(path))


def _checked(molecules: Sequence[Atoms]) -> Batch:
    batch = Batch.from_atoms(molecules)
    if batch.pbc.any():
        raise InputError("A periodic structure cannot be distilled. Give molecules or clusters.")
    for atoms, charge in zip(molecules, batch.charge.tolist(), strict=True):
        check_composition(None, atoms.numbers, charge)
    return batch


def _fingerprint(model: Model) -> int:
    return zlib.crc32(model.references.tobytes())


def _with_own_start(folder: Path, plan: Plan, earlier: Plan) -> Plan:
    """The bundled model changes between releases, so a run also goes on from its own copy."""
    if (own_start := folder / START_FILE).is_file() and earlier.get("start") is not None:
        if plan["start"] == _fingerprint(load(own_start)):
            return {**plan, "start": earlier["start"]}
        if plan["start"] != earlier["start"]:
            raise InputError(
                f"{folder} holds a run that began from another model. Resume it with "
                f"--from {own_start}, or choose another folder."
            )
    return plan
