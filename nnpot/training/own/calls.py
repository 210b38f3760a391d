"""`train` and `cross_validate`: from a user's labelled structures to a model."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from nnpot.errors import InputError, check_range
from nnpot.models.storage import ModelLike
from nnpot.progress import Progress, silent
from nnpot.training.data.reading import Source
from nnpot.training.data.splits import TEST, VALIDATION, folds_of
from nnpot.training.own.corpus import HeldOut
from nnpot.training.own.job import Job, OnCheck, Trained
from nnpot.training.own.settings import Settings


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The run of each fold."""

    folds: list[Trained]

    @property
    def errors(self) -> pd.DataFrame:
        """`Evaluation.errors` as means over the folds, and the ``spread`` of their ``mae``."""
        by_quantity = pd.concat([fold.errors for fold in self.folds]).groupby(level=0, sort=False)
        table = by_quantity.agg({"mae": "mean", "rmse": "mean", "n": "sum", "unit": "first"})
        return table.assign(spread=by_quantity["mae"].std())


def train(
    data: Source,
    out: str | os.PathLike[str],
    *,
    start: ModelLike = None,
    validation: HeldOut = None,
    test: HeldOut = None,
    device: str | torch.device = "auto",
    progress: Progress = silent,
    on_check: OnCheck | None = None,
    **settings: Any,
) -> Trained:
    """Train a model, and write it to the folder `out`. Call it again to resume.

    Under ``torchrun`` every process calls it alike.

    Parameters
    ----------
    data
        Files, structures, or what `nnpot.read_data` returned.
    start
        A model to fine-tune, or ``"bundled"``. Without one, training starts from random weights.
    validation, test
        Other data, or a share or count of the same. The defaults are those that the files name,
        or else 5% and 10%.
    on_check
        It is given the data check's sentences, before training starts.
    settings
        The fields of `nnpot.training.own.settings.Settings`.
    """
    held_out = {VALIDATION: validation, TEST: test}
    job = Job.of(data, held_out, Path(out), start, Settings(**settings), device, progress)
    split = job.corpus.split(job.settings)
    with job.claimed(folds=None):
        return job.run(split, job.folder, on_check)


def cross_validate(
    data: Source,
    out: str | os.PathLike[str],
    *,
    folds: int = 5,
    start: ModelLike = None,
    validation: float | None = None,
    device: str | torch.device = "auto",
    progress: Progress = silent,
    on_check: OnCheck | None = None,
    **settings: Any,
) -> CrossValidation:
    """`train` once for each fold as the test set. Folds are the files' own, if as many."""
    check_range("number of folds", folds, 2, 100)
    if not isinstance(validation, int | float | None):
        raise InputError("Folds are validated on their own data. Give a share or a count.")
    job = Job.of(
        data, {VALIDATION: validation}, Path(out), start, Settings(**settings), device, progress
    )
    corpus = job.corpus
    numbers = folds_of(corpus.data, corpus.groups, folds, job.settings.seed)
    splits = [corpus.split(job.settings, numbers == fold) for fold in range(folds)]
    with job.claimed(folds=folds):
        result = CrossValidation(
            [
                job.run(split, job.folder / f"fold{fold}", None if fold else on_check)
                for fold, split in enumerate(splits)
            ]
        )
        job.team.lead(lambda: result.errors.to_csv(job.folder / "errors.csv"))
    return result


def check_data(
    data: Source,
    *,
    start: ModelLike = None,
    validation: HeldOut = None,
    test: HeldOut = None,
    **settings: Any,
) -> list[str]:
    """The sentences of the data check that `train` would begin with. Nothing is written."""
    held_out = {VALIDATION: validation, TEST: test}
    job = Job.of(data, held_out, Path(), start, Settings(**settings), "cpu", silent)
    return job.corpus.report(job.corpus.split(job.settings))
