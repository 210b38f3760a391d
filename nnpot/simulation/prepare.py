"""Everything between reading the input and the first step."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from ase import Atoms
from ase.cell import Cell
from ase.geometry import complete_cell
from ase.md.velocitydistribution import Stationary

from nnpot.dynamics.relax import relax
from nnpot.errors import InputError, reason_of
from nnpot.external.base import External
from nnpot.external.lookup import AnyEngine
from nnpot.progress import Progress
from nnpot.reading.source import Source
from nnpot.runtime.batch import Batch
from nnpot.simulation.engines import Hardware, Setup, State, find_plugin
from nnpot.simulation.settings import Settings
from nnpot.simulation.start import Start, all_neural, read_molecule
from nnpot.units import BOLTZMANN, FEMTOSECOND

GAP = 100.0
"""Å of vacuum that stand in for an open direction, as OpenMM and DCD files know no slabs."""


def prepare(
    source: Source, engine: AnyEngine, settings: Settings, hardware: Hardware, progress: Progress
) -> tuple[Start, Settings, State]:
    """The start, the settings with their defaults filled in, and the first state."""
    progress("Preparing", 0, None)
    start = _upright(_read(source, engine, settings))
    settings = settings.settled(periodic=bool(start.setup.pbc.any()))
    if settings.ensemble == "npt" and not start.setup.pbc.all():
        raise InputError(
            "NPT needs a cell that is periodic in all three directions. Use nvt, or solvate."
        )
    if settings.ensemble == "npt" and start.setup.has_fixed_atoms:
        raise InputError("A barostat would move the fixed atoms. Use nvt, or release them.")
    setup = _repartitioned(start.setup, settings.hydrogen_mass)
    state = State(start.positions, 0 * start.positions, start.cell)
    _try_once(engine, setup.region_atoms(state))
    if settings.minimise:
        progress("Minimising", 0, None)
        if setup.classical is None:
            state = _relaxed(setup, engine, state)
        else:
            state = find_plugin(settings.engine).minimised(setup, engine, hardware, state)
    # From a minimum, half of the kinetic energy turns potential within a few vibrations.
    kelvin = settings.temperature_k * (1 + (bool(settings.minimise) and setup.classical is None))
    state = state._replace(velocities=_velocities(setup, state.positions, kelvin, settings.seed))
    # What the engine or the model refuses must show before an earlier run is replaced.
    trial = find_plugin(settings.engine).Driver(setup, engine, settings, hardware)
    trial.load(state)
    trial.energies()
    return replace(start, setup=setup, positions=state.positions), settings, state


def _read(source: Source, engine: AnyEngine, settings: Settings) -> Start:
    plugin, choice = find_plugin(settings.engine), (settings.reading, settings.record)
    if not settings.has_classical:
        return all_neural(source, engine.model, *choice)
    if not hasattr(plugin, "solvated"):
        raise InputError(f"The {settings.engine} engine has no classical atoms. Use openmm.")
    if settings.system:
        return plugin.ready(source, engine.model, settings)
    return plugin.solvated(read_molecule(source, engine.model, *choice), engine.model, settings)


def _upright(start: Start) -> Start:
    """Turned so that the cell is lower triangular, and reduced, as OpenMM and the files want it."""
    pbc = start.setup.pbc
    if not pbc.any():
        return start
    cell = complete_cell(start.cell * pbc[:, None])
    cell[~pbc] *= (np.ptp(start.positions @ cell[~pbc].T, axis=0) + GAP)[:, None]
    upright, turn = Cell(cell * np.sign(np.linalg.det(cell))).standard_form()
    cell = np.tril(upright.array)
    for row, axis in ((2, 1), (2, 0), (1, 0)):
        cell[row] -= cell[axis] * np.round(cell[row, axis] / cell[axis, axis])
        # A hexagonal cell lies on the limit, and rounding must not take it over.
        cell[row, axis] *= 1 - 1e-10
    return replace(start, positions=start.positions @ turn.T, cell=cell)


def _repartitioned(setup: Setup, hydrogen_mass: float | None) -> Setup:
    """Each hydrogen takes its added mass from the atom that holds it. Classical water is rigid."""
    if hydrogen_mass is None:
        return setup
    graph, masses = setup.graph, setup.masses.copy()
    holder, hydrogen = np.r_[graph.bonds, graph.bonds[:, ::-1]].T
    flexible = ~graph.is_water
    flexible[setup.region.atoms] = True
    moved = (graph.numbers[hydrogen] == 1) & (graph.numbers[holder] > 1) & flexible[holder]
    moved &= (masses[hydrogen] > 0) & (masses[holder] > 0) & (graph.degrees[hydrogen] == 1)
    np.subtract.at(masses, holder[moved], hydrogen_mass - masses[hydrogen[moved]])
    masses[hydrogen[moved]] = hydrogen_mass
    for atom in holder[moved][masses[holder[moved]] < 1]:
        raise InputError(f"Atom {atom} has too little mass to give. Use a lower hydrogen mass.")
    return replace(setup, masses=masses)


def _relaxed(setup: Setup, engine: AnyEngine, state: State) -> State:
    batch = Batch.from_atoms([setup.region_atoms(state)])
    result = relax(engine, batch, fmax=0.03, frozen=setup.masses == 0)
    return state._replace(positions=result.batch.positions)


def _try_once(engine: AnyEngine, atoms: Atoms) -> None:
    """Other people's models raise anything, on elements or arguments that they do not know."""
    if isinstance(engine, External):
        try:
            if np.isnan(engine(Batch.from_atoms([atoms])).energy[0]):
                raise ValueError("it gave no energy")
        except Exception as error:
            raise InputError(
                f"{engine.name} failed on the structure ({reason_of(error)}). Check its elements, "
                "charge and cell. A torch module must take (numbers, positions) and return one "
                "energy."
            ) from error


def _velocities(setup: Setup, positions: np.ndarray, kelvin: float, seed: int) -> np.ndarray:
    """Å/fs, at exactly this temperature, and without the `n_collective` motions."""
    masses = setup.masses
    noise = np.random.default_rng(seed).standard_normal(positions.shape)
    atoms = Atoms(positions=positions, masses=np.maximum(masses, 1e-9))
    atoms.set_momenta(noise * np.sqrt(masses)[:, None])
    if setup.n_collective:
        Stationary(atoms, preserve_temperature=False)
    if setup.n_collective > 3:
        velocities, arms = atoms.get_velocities(), positions - atoms.get_center_of_mass()
        inertia = masses @ np.vecdot(arms, arms) * np.eye(3) - (masses * arms.T) @ arms
        spin = np.linalg.pinv(inertia, 1e-6) @ atoms.get_angular_momentum()
        atoms.set_velocities(velocities - np.cross(spin, arms))
    wanted = 0.5 * (3 * np.count_nonzero(masses) - setup.n_collective) * BOLTZMANN * kelvin
    scale = FEMTOSECOND * np.sqrt(wanted / max(atoms.get_kinetic_energy(), 1e-30))
    return scale * atoms.get_velocities() * (masses > 0)[:, None]
