"""Analysis during an OpenMM simulation."""

from __future__ import annotations

import os
from typing import Any

import mdtraj
import openmm
from openmm import app, unit

from nnpot.analysis.live import LiveAnalysis
from nnpot.errors import InputError
from nnpot.reading.formats import Chunk, Stream, from_mdtraj
from nnpot.units import ANGSTROM_PER_NM
from nnpot_openmm.topologies import geometry


class AnalysisReporter(LiveAnalysis):
    """For ``simulation.reporters``, every `interval` steps. See `LiveAnalysis` for the rest."""

    def __init__(self, file: str | os.PathLike[str] | None, interval: int, **options: Any) -> None:
        if interval < 1:
            raise InputError(f"The interval is {interval}. Give a number of steps from 1.")
        super().__init__(file, **options)
        self._interval = interval

    def describeNextReport(self, simulation: app.Simulation) -> dict[str, Any]:
        """See OpenMM."""
        steps = self._interval - simulation.currentStep % self._interval
        return {"steps": steps, "periodic": False, "include": ["positions"]}

    def report(self, simulation: app.Simulation, state: openmm.State) -> None:
        """See OpenMM."""
        self._simulation = simulation
        time_ps = state.getTime().value_in_unit(unit.picosecond)
        self._record(simulation.currentStep, time_ps, *geometry(state))

    def _stream(self, chunk: Chunk) -> Stream:
        topology = mdtraj.Topology.from_openmm(self._simulation.topology)
        first = mdtraj.Trajectory(chunk.positions / ANGSTROM_PER_NM, topology)
        if self._simulation.system.usesPeriodicBoundaryConditions():
            first.unitcell_vectors = chunk.cells / ANGSTROM_PER_NM
        return from_mdtraj([first])
