"""Analysis during ASE's dynamics or optimisation."""

from __future__ import annotations

import os
from typing import Any

from ase.optimize.optimize import Dynamics

from nnpot.analysis.live import LiveAnalysis
from nnpot.reading.formats import Chunk, Stream, from_atoms
from nnpot.units import FEMTOSECOND


class AnalysisObserver(LiveAnalysis):
    """For ``dynamics.attach(observer, interval=...)``. The options are those of `LiveAnalysis`.

    The default model is that of the calculator on the atoms.
    """

    def __init__(
        self, dynamics: Dynamics, file: str | os.PathLike[str] | None = None, **options: Any
    ) -> None:
        # A cell filter holds the atoms.
        self._dynamics, self._atoms = dynamics, getattr(dynamics.atoms, "atoms", dynamics.atoms)
        super().__init__(file, **{"model": self._atoms.calc, **options})

    def __call__(self) -> None:
        step, atoms = self._dynamics.nsteps, self._atoms
        time_ps = self._dynamics.get_time() if hasattr(self._dynamics, "get_time") else float("nan")
        self._record(step, time_ps / FEMTOSECOND / 1000, atoms.positions, atoms.cell.array)

    def _stream(self, chunk: Chunk) -> Stream:
        return from_atoms([self._atoms])
