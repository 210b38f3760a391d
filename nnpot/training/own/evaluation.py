"""`evaluate`: a model's errors on labelled structures."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from nnpot.errors import InputError, check_choice
from nnpot.external.lookup import find_external
from nnpot.files import check_folder
from nnpot.models.storage import ModelLike
from nnpot.progress import Progress, silent
from nnpot.runtime.batch import Response
from nnpot.runtime.checks import check_batch, uncovered
from nnpot.runtime.engine import Engine
from nnpot.training.data.check import single_atoms
from nnpot.training.data.reading import Source, read_data
from nnpot.training.dataset import Dataset
from nnpot.training.own.figures import draw_parity
from nnpot.training.predictions import baseline_labels, predict
from nnpot.training.references import beyond_composition

FILES = ("errors.csv", "predictions.csv", "parity.png")
UNITS = {
    "energy": "eV",
    "relative energy": "eV",
    "forces": "eV/Å",
    "stress": "eV/Å³",
    "charges": "e",
}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's results beside their labels.

    Attributes
    ----------
    structures
        A row for each: its ``structure`` index, ``n_atoms``, ``energy``, ``predicted`` energy,
        ``force_mae``, and the root mean squares of its uncertainties, in eV and eV/Å.
    pairs
        By quantity, all labels and their predictions [2, n]. A ``relative energy`` is one less a
        fitted constant for each element, so it compares levels of theory whose zeros differ.
    """

    structures: pd.DataFrame = field(repr=False)
    pairs: dict[str, np.ndarray] = field(repr=False)
    notes: tuple[str, ...] = ()

    @property
    def errors(self) -> pd.DataFrame:
        """By quantity, the ``mae`` and ``rmse`` of its ``n`` numbers, and their ``unit``."""
        misses = {name: np.abs(pair[1] - pair[0]) for name, pair in self.pairs.items()}
        rows = [(k, e.mean(), np.sqrt(np.mean(e**2)), len(e), UNITS[k]) for k, e in misses.items()]
        return pd.DataFrame(rows, columns=["quantity", "mae", "rmse", "n", "unit"]).set_index(
            "quantity"
        )

    def save(self, folder: Path) -> None:
        """Write the `FILES`."""
        folder.mkdir(parents=True, exist_ok=True)
        self.errors.to_csv(folder / FILES[0])
        self.structures.to_csv(folder / FILES[1], index=False)
        draw_parity(self.pairs, UNITS, folder / FILES[2])


def evaluate(
    data: Source,
    model: ModelLike = None,
    *,
    split: str | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    device: str | torch.device = "auto",
    progress: Progress = silent,
) -> Evaluation:
    """Compare a model with labels. Isolated atoms are left out.

    Parameters
    ----------
    data
        Files, structures, or what `nnpot.read_data` returned.
    split
        Take only the structures whose ``split`` in the file is this.
    out
        A folder for the tables and the parity plot.
    """
    engine = Engine(model, device=device, bare=True)
    if out is not None:
        check_folder(Path(out), FILES, overwrite=overwrite)
    labelled = read_data(data)
    wanted = ~single_atoms(labelled)
    if split is not None:
        if not (names := sorted(set(labelled.columns["split"].tolist()) - {""})):
            raise InputError("The data name no splits. Leave out --split.")
        check_choice("split", split, names)
        wanted &= labelled.columns["split"] == split
    if not len(chosen := np.flatnonzero(wanted)):
        raise InputError("The data are single atoms, which are left out. Give other structures.")
    for index in chosen[uncovered(engine.model, labelled.batch)[chosen]][:1]:
        try:
            check_batch(engine.model, labelled.batch.select(np.array([index])))
        except InputError as error:
            raise InputError(f"Structure {index}: {error}") from None
    part, below = labelled.select(chosen), None
    if engine.model.baseline:
        below = baseline_labels(find_external(engine.model.baseline), part, progress)
    result = compare(engine, part, below, progress)
    if out is not None:
        result.save(Path(out))
    return result


def compare(
    engine: Engine, data: Dataset, baseline: Response | None, progress: Progress
) -> Evaluation:
    """`evaluate`, given the `baseline` results that the model corrects, if it does."""
    found, model, batch, labels = (
        predict(engine, data, progress),
        engine.model,
        data.batch,
        data.labels,
    )
    energy, forces = found.energy, found.forces
    if baseline is not None:
        energy, forces = energy + baseline.energy, forces + baseline.forces
    relative, free = beyond_composition(batch, labels.energy)
    both = {
        "energy": (labels.energy, energy),
        "relative energy": (
            relative,
            relative + beyond_composition(batch, energy - labels.energy)[0],
        ),
        "forces": (labels.forces, forces),
        "stress": (data.columns["stress"], found.stress),
        "charges": (labels.charges, found.charges),
    }
    # With few structures for each element, the constants would absorb the errors.
    if free < 0.8 * len(batch):
        del both["relative energy"]
    flat = {name: np.reshape(pair, (2, -1)) for name, pair in both.items()}
    known = {name: pair[:, np.isfinite(pair).all(axis=0)] for name, pair in flat.items()}

    def mean(values: np.ndarray) -> np.ndarray:
        return batch.total(values) / batch.sizes

    columns = {
        "structure": data.group,
        "n_atoms": batch.sizes,
        "energy": labels.energy,
        "predicted": energy,
        "force_mae": mean(np.abs(forces - labels.forces).mean(axis=1)),
        "energy_std": model.uncertainty("energy", batch.total(found.last)),
        "forces_std": np.sqrt(mean(model.uncertainty("force", found.last) ** 2)),
        "energy_noise": np.sqrt(batch.total(model.label_variance("energy", found.last))),
        "forces_noise": np.sqrt(mean(model.label_variance("force", found.last))),
    }
    pairs = {name: pair for name, pair in known.items() if pair.size}
    return Evaluation(pd.DataFrame(columns), pairs, data.notes)
