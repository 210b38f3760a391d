"""What a simulation writes at each frame: coordinates, and a row of its log."""

from __future__ import annotations

from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.geometry import find_mic

from nnpot.dynamics.doubt import doubts
from nnpot.external.lookup import AnyEngine
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.simulation.engines import Driver, Setup, State
from nnpot.simulation.folder import LAST_GOOD, LOG, Checkpoint, save_checkpoint
from nnpot.simulation.settings import Settings
from nnpot.simulation.writers import Growing, Trajectory, check_marks, extxyz_bytes
from nnpot.units import BOLTZMANN, GRAM_PER_ML

COLUMNS = (
    "step,time_ps,energy,kinetic_energy,total_energy,temperature_k,density_g_per_ml,"
    "energy_std,force_std,least_certain,unfamiliar"
)


class Recorder(ExitStack):
    """The open files of a run, cut back to a checkpoint. Leaving it as a context closes them."""

    def __init__(
        self, folder: Path, setup: Setup, engine: AnyEngine, settings: Settings, at: Checkpoint
    ) -> None:
        super().__init__()
        self._folder, self._setup, self._engine, self._settings = folder, setup, engine, settings
        path = folder / f"trajectory.{settings.format}"
        check_marks([path, folder / LOG], at.marks)
        trajectory = Trajectory(
            path, at.marks[0].size, at.step, settings.stride, settings.timestep_fs
        )
        self._trajectory = self.enter_context(closing(trajectory))
        self._log = self.enter_context(closing(Growing(folder / LOG, at.marks[1].size)))
        if not self._log.size:
            self._log.append(f"{COLUMNS}\n".encode())
        fragments = sorted(setup.graph.fragments, key=len, reverse=True)
        self._order, self._sizes = np.concatenate(fragments), np.array([*map(len, fragments)])

    def frame(self, step: int, state: State, driver: Driver) -> None:
        """Add a frame and its row."""
        setup, (potential, kinetic) = self._setup, driver.energies()
        n_free = 3 * int(np.count_nonzero(setup.masses)) - driver.n_held
        if self._settings.ensemble == "nve" and not self._settings.equilibrate_ps:
            n_free -= setup.n_collective
        volume = GRAM_PER_ML * float(np.prod(np.diag(state.cell))) if setup.pbc.all() else np.nan
        energy_std, force_std, atom, unfamiliar = self._uncertainty(state)
        self._trajectory.write(self._atoms(state), step)
        self._log.append(
            f"{step},{step * self._settings.timestep_fs / 1000:.12g},{potential:.6f},{kinetic:.6f},"
            f"{potential + kinetic:.6f},{2 * kinetic / (BOLTZMANN * max(n_free, 1)):.2f},"
            f"{setup.masses.sum() / volume:.5f},{energy_std:.5f},{force_std:.5f},{atom},"
            f"{unfamiliar}\n".replace("nan", "").encode()
        )

    def checkpoint(self, step: int, state: State) -> None:
        """Store this state, once the frames up to it are on the disk."""
        marks = self._trajectory.mark(), self._log.mark()
        save_checkpoint(self._folder, Checkpoint(step, state, marks))

    def last_good(self, state: State) -> Path:
        """Store the state before a failure."""
        (self._folder / LAST_GOOD).write_bytes(extxyz_bytes(self._atoms(state)))
        return self._folder / LAST_GOOD

    def _atoms(self, state: State) -> Atoms:
        """Classical molecules are shown whole, at their images nearest to the largest."""
        setup, positions = self._setup, state.positions.copy()
        if setup.classical is not None and setup.pbc.any():
            sums = np.add.reduceat(positions[self._order], np.cumsum(self._sizes) - self._sizes)
            centres = sums / self._sizes[:, None]
            shifts = find_mic(centres - centres[0], state.cell)[0] - (centres - centres[0])
            positions[self._order] += np.repeat(shifts, self._sizes, axis=0)
        info = {"charge": setup.region.charge} if setup.classical is None else {}
        return Atoms(setup.graph.numbers, positions, cell=state.cell, pbc=setup.pbc, info=info)

    def _uncertainty(self, state: State) -> tuple[float, float, int | str, bool | str]:
        """That of the energy, the largest of a force, its atom, and whether it is too large."""
        engine, setup, region = self._engine, self._setup, self._setup.region
        if not isinstance(engine, Engine):
            return np.nan, np.nan, "", ""
        graph, atoms = region.piece.graph, setup.region_atoms(state)
        last = engine(Batch.from_atoms([atoms])).last
        force_std = engine.model.uncertainty("force", last)
        bonds = atoms.positions[graph.bonds[:, 0]] - atoms.positions[graph.bonds[:, 1]]
        lengths = find_mic(bonds, atoms.cell, atoms.pbc)[1] if len(bonds) else np.zeros(0)
        (unfamiliar,), (atom,) = doubts(graph, lengths[None], force_std[None])
        energy_std = float(engine.model.uncertainty("energy", last.sum(axis=0)))
        return energy_std, force_std.max(), int(region.piece.owners[atom]), bool(unfamiliar)
