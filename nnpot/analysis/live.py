"""Analysis of a simulation as it runs, by the scanner that analyses trajectories."""

from __future__ import annotations

import os
from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from nnpot.analysis.relevance import check_rule
from nnpot.analysis.rings import RingScorer
from nnpot.analysis.scan import Scanner
from nnpot.errors import InputError
from nnpot.external.lookup import AnyModel, open_engine
from nnpot.models.propagation import DEFAULT_RULE
from nnpot.reading.formats import Chunk, Stream
from nnpot.reading.source import Reading, open_stream

MEASURED = ("energy", "energy_std", "force_std", "unfamiliar")


class LiveAnalysis:
    """A row for each frame that it is shown: energy, uncertainties, ring scores and relevance.

    Parameters
    ----------
    file
        A CSV file that gets each row at once. Without one the rows stay in memory.
    append
        Add to the file if it exists. Otherwise that is an error.
    select, charge, template, rule, model, device
        As in `nnpot.analyze`.
    """

    def __init__(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        append: bool = False,
        select: str | None = None,
        charge: int | None = None,
        template: str | os.PathLike[str] | None = None,
        rule: str = DEFAULT_RULE,
        model: AnyModel = None,
        device: str | torch.device = "auto",
    ) -> None:
        self._engine = open_engine(model, device=device)
        if self._engine.model is None:
            raise InputError(
                "Relevance, ring scores and uncertainty are read from nnpot's own layers. Pass "
                "model=nnpot.load() to record them while another model drives the simulation."
            )
        self._file = None if file is None else Path(file)
        if self._file is not None and self._file.exists() and not append:
            raise InputError(f"{file} exists. Choose another file, or pass append=True.")
        if self._file is not None and not self._file.parent.is_dir():
            raise InputError(f"There is no folder {self._file.parent}. Make it first.")
        self._reading = Reading(select=select, charge=charge, template=template)
        self._rule = check_rule(rule, baselines=False)
        self._waiting: deque[Chunk] = deque()
        self._rows: list[list[float]] = []
        self._columns: list[str] = []
        self._scanner: Scanner | None = None

    @property
    def table(self) -> pd.DataFrame:
        """The rows so far. Atoms are named by their index in the simulation."""
        if self._file is not None and self._file.exists():
            return pd.read_csv(self._file)
        return pd.DataFrame(self._rows, columns=self._columns)

    def _stream(self, chunk: Chunk) -> Stream:
        """What the simulation says about its atoms, with `chunk` as the first frame."""
        raise NotImplementedError

    def _record(self, step: int, time_ps: float, positions: np.ndarray, cell: np.ndarray) -> None:
        self._waiting.append(Chunk(positions[None], cell[None]))
        scanner = self._scanner = self._scanner or self._open()
        found = scanner.measure(scanner.portion(next(scanner.subject.chunks), np.zeros(1, int)))
        own = found["relevance"][0, : scanner.subject.n_own]
        row = [step, time_ps, *(found[name][0] for name in MEASURED)]
        row += [*found["rings"][0] + scanner.scorer.shift, *own]
        if self._file is None:
            self._rows.append(row)
        else:
            with self._file.open("a", encoding="utf-8") as file:
                file.write(",".join(map(str, row)) + "\n")

    def _open(self) -> Scanner:
        chunks = iter(self._waiting.popleft, None)
        stream = replace(self._stream(self._waiting[0]), chunks=chunks)
        subject = open_stream("the simulation", stream, self._engine.model, self._reading)
        scorer = RingScorer(self._engine, subject)
        self._columns = ["step", "time_ps", *MEASURED]
        self._columns += [f"ring {subject.label(ring)['atoms']}" for ring in scorer.rings]
        self._columns += [f"relevance {atom}" for atom in subject.indices[: subject.n_own]]
        if self._file is not None:
            with self._file.open("a+", encoding="utf-8") as file:
                file.seek(0)
                if not (heading := file.readline()):
                    file.write(",".join(self._columns) + "\n")
                elif heading.strip().split(",") != self._columns:
                    raise InputError(f"{self._file} has other columns. Choose another file.")
        return Scanner(self._engine, subject, scorer, [], self._rule, None)
