"""A training run on a user's labels: what it is given, what it writes, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from ase.data import chemical_symbols

from nnpot.errors import InputError
from nnpot.external.lookup import find_external
from nnpot.files import replacing
from nnpot.models.config import Architecture
from nnpot.models.model import Model
from nnpot.models.storage import ModelLike, load, resolve
from nnpot.progress import Progress
from nnpot.runtime.batch import Response
from nnpot.runtime.forces import weights_of
from nnpot.training.data.check import Finding
from nnpot.training.data.reading import Source
from nnpot.training.data.splits import TEST, TRAINING, VALIDATION
from nnpot.training.dataset import Dataset
from nnpot.training.folder import MODEL_FILE, PLAN_FILE, checksum, claim
from nnpot.training.own.corpus import Corpus, HeldOut, Split
from nnpot.training.own.evaluation import Evaluation, compare
from nnpot.training.own.fitting import HISTORY_FILE, Fit
from nnpot.training.own.settings import Settings
from nnpot.training.predictions import baseline_labels
from nnpot.training.team import Team, own_device

FORMAT = 1
CHECK_FILE, SPLIT_FILE = "check.txt", "split.csv"
WORK = (".safetensors", ".pt", ".npz")
OnCheck = Callable[[list[str]], None]


@dataclass(frozen=True, eq=False)
class Trained:
    """A finished run, all of which is also in its `folder`.

    Attributes
    ----------
    evaluation
        On the test set, or on the validation set if there is none. `role` says which.
    history
        The learning curve.
    findings
        Of the data check.
    """

    model: Model
    evaluation: Evaluation = field(repr=False)
    role: str
    history: pd.DataFrame = field(repr=False)
    findings: list[Finding] = field(repr=False)
    folder: Path

    @property
    def errors(self) -> pd.DataFrame:
        """See `Evaluation.errors`."""
        return self.evaluation.errors


@dataclass(frozen=True)
class Job:
    """What all folds share."""

    corpus: Corpus
    base: Architecture | Model
    settings: Settings
    folder: Path
    device: torch.device
    progress: Progress

    @classmethod
    def of(
        cls,
        source: Source,
        held_out: dict[str, HeldOut],
        folder: Path,
        start: ModelLike,
        settings: Settings,
        device: str | torch.device,
        progress: Progress,
    ) -> Job:
        """Read and check everything. Nothing is written yet."""
        chosen = own_device(device)
        model = None if start is None else resolve(None if start == "bundled" else start)
        if model is not None:
            settings = _fine_tuning(model, settings)
        if settings.baseline is not None:
            find_external(settings.baseline)
        progress("Reading", 0, None)
        corpus = Corpus.read(source, held_out, settings.split_by)
        data = corpus.data
        base = settings.shape(data) if model is None else _widened(model, data)
        if settings.family != "nnpot":
            data = data.relabelled(charges=np.nan * data.labels.charges)
        if isinstance(base, Architecture) and not base.is_smooth:
            from nnpot.training.own.coulomb_fit import sized

            base = sized(base, data.batch, min(settings.size or len(data), len(data)))
            data = data.relabelled(forces=np.nan * data.labels.forces)
        return cls(replace(corpus, data=data), base, settings, folder, chosen, progress)

    @property
    def team(self) -> Team:
        """The processes that train together."""
        return Team.join(self.device)

    @contextmanager
    def claimed(self, folds: int | None) -> Iterator[None]:
        """A block in which the folder is this job's."""
        start = weights_of(self.base.network).values() if isinstance(self.base, Model) else ()
        plan = {
            "train_format": FORMAT,
            "data": self.corpus.fingerprint,
            "held_out_sets": self.corpus.wanted,
            "folds": folds,
            "start": checksum(weight.numpy(force=True) for weight in start),
            **asdict(self.settings),
        }
        locks = []
        self.team.lead(lambda: locks.append(claim(self.folder, plan)))
        try:
            yield
        except InputError:
            # Input that is refused before any work must not tie the folder to itself.
            if locks and not any(path.suffix in WORK for path in self.folder.rglob("*")):
                for name in (PLAN_FILE, CHECK_FILE, SPLIT_FILE):
                    for path in self.folder.rglob(name):
                        path.unlink()
            raise
        finally:
            for lock in locks:
                lock.release()

    def run(self, split: Split, folder: Path, on_check: OnCheck | None) -> Trained:
        """Train on one split, or take up what `folder` holds of that."""
        team, data, path = self.team, self.corpus.data, folder / MODEL_FILE
        team.lead(partial(self._report, split, folder, on_check))
        below = team.lead(self._baseline)
        if below is not None:
            energy, forces = data.labels.energy, data.labels.forces
            data = data.relabelled(
                energy=energy - below.labels.energy, forces=forces - below.labels.forces
            )
        training, validation = (data.select(split.rows(role)) for role in (TRAINING, VALIDATION))
        fit = Fit(
            self.base, training, validation, self.settings, folder, self.device, self.progress
        )
        if not team.lead(path.exists):
            model = fit.run(team)
            team.lead(lambda: model.save(path))

        def tested() -> Trained:
            model, role = load(path), TEST if len(split.rows(TEST)) else VALIDATION
            rows = split.rows(role)
            own = None if below is None else below.select(rows).labels
            result = compare(fit.engine(model), self.corpus.data.select(rows), own, self.progress)
            result.save(folder)
            history = pd.read_csv(folder / HISTORY_FILE)
            return Trained(model, result, role, history, split.findings, folder)

        return team.lead(tested)

    def _report(self, split: Split, folder: Path, on_check: OnCheck | None) -> None:
        lines = self.corpus.report(split)
        folder.mkdir(exist_ok=True)
        (folder / CHECK_FILE).write_text("\n".join([*lines, ""]), encoding="utf-8")
        self.corpus.table(split).to_csv(folder / SPLIT_FILE)
        if on_check is not None:
            on_check(lines)

    def _baseline(self) -> Dataset | None:
        """The data with the baseline's labels, which are kept in the folder."""
        if self.settings.baseline is None:
            return None
        data, path = self.corpus.data, self.folder / "baseline.npz"
        if not path.exists():
            found = baseline_labels(find_external(self.settings.baseline), data, self.progress)
            with replacing(path) as partial_path, partial_path.open("wb") as file:
                np.savez(file, **vars(found))
        with np.load(path) as arrays:
            return replace(data, labels=Response(**arrays))


def _fine_tuning(model: Model, settings: Settings) -> Settings:
    """The settings, with the model's family and baseline."""
    family = model.network.shape.family
    if not model.network.shape.is_smooth:
        raise InputError("A Coulomb-matrix model cannot be fine-tuned. Train a new one.")
    if settings.architecture or settings.family not in ("nnpot", family):
        raise InputError("Fine-tuning keeps the model's family and sizes. Leave those out.")
    if (settings.baseline or model.baseline) != model.baseline:
        raise InputError(
            f"Fine-tuning keeps the model's baseline, which is {model.baseline or 'none'}. Leave "
            "out the baseline, or start from random weights."
        )
    return replace(settings, family=family, baseline=model.baseline or None)


def _widened(model: Model, data: Dataset) -> Model:
    """The model, allowed the data's charges and shells. It must know their elements."""
    if missing := [chemical_symbols[z] for z in np.setdiff1d(data.batch.numbers, model.elements)]:
        raise InputError(
            f"The data hold {' '.join(missing)}, and the model to fine-tune knows only "
            f"{' '.join(model.symbols)}. Start from random weights, or remove those structures."
        )
    charges = int(data.batch.charge.min()), int(data.batch.charge.max())
    return replace(model, charge_range=charges, closed_shells=False)
