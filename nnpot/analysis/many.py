"""`relax` and `replicas`: many molecules in each force call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import overload

import numpy as np
import torch
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from nnpot.analysis.explanation import attached_model
from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.dynamics.relax import relax as relax_batch
from nnpot.errors import InputError, SimulationError
from nnpot.external.lookup import AnyEngine, AnyModel, open_engine
from nnpot.progress import Progress, silent
from nnpot.reading.structures import Molecules, frozen_atoms, listed, read_structures
from nnpot.runtime.batch import Batch

ATOMS_PER_GROUP = 20_000
"""Relaxed together. It fills a GPU, and bounds the optimiser's memory."""
MAX_POSITIONS = 2_000_000_000
"""Atoms times frames that `replicas` keeps, which is 48 GB."""
START_FMAX, START_STEPS = 0.05, 100
"""eV/Å and steps. What strain they leave is far below the thermal energy."""


def relax(
    molecules: Molecules,
    *,
    fmax: float = 0.01,
    max_steps: int = 500,
    charge: int | None = None,
    model: AnyModel = None,
    device: str | torch.device = "auto",
    progress: Progress = silent,
) -> list[Atoms]:
    """Take each molecule to its nearest minimum. Cells, and atoms under ``FixAtoms``, stay fixed.

    Parameters
    ----------
    molecules
        SMILES, ``Atoms``, lists of SMILES, and SDF or other structure files. They are not changed.
    fmax : eV/Å
        A molecule is done when no atom has a larger force.
    charge
        The total charge of each. The default is what it states, or else what its bonds imply.
    model
        The default is that of the nnpot calculator on the first, or else the bundled one.

    Returns
    -------
    New ``Atoms`` in the order given, with the energy and forces of the calculator, in eV and eV/Å,
    and with ``converged``, ``charge`` and ``entry`` in their ``info``. That is the index among all
    the molecules given, since a bad line or record of a library is left out, with a warning.
    """
    if not fmax > 0:
        raise InputError(f"fmax is {fmax}. Give a force above 0 eV/Å.")
    _check_count("max_steps", max_steps)
    engine, structures = _open(molecules, charge, model, device, progress)
    _relax_in_place(engine, structures, fmax, max_steps, progress)
    return structures


@dataclass(frozen=True, eq=False)
class Replica(Sequence[Atoms]):
    """One trajectory, as arrays and as a sequence of ``Atoms``, which `nnpot.analyze` takes.

    Attributes
    ----------
    molecule
        The index of its molecule among those given.
    start
        Where it began.
    time_ps, temperature_k : [frames]
    energy : [frames], eV
        The potential energy, as the calculator gives it.
    positions : [frames, atoms, 3], Å
    """

    molecule: int
    start: Atoms
    time_ps: np.ndarray = field(repr=False)
    temperature_k: np.ndarray = field(repr=False)
    energy: np.ndarray = field(repr=False)
    positions: np.ndarray = field(repr=False)

    def __len__(self) -> int:
        return len(self.time_ps)

    @overload
    def __getitem__(self, frame: int) -> Atoms: ...
    @overload
    def __getitem__(self, frame: slice) -> list[Atoms]: ...
    def __getitem__(self, frame: int | slice) -> Atoms | list[Atoms]:
        if isinstance(frame, slice):
            return [self[row] for row in range(len(self))[frame]]
        atoms = self.start.copy()
        atoms.positions = self.positions[frame]
        atoms.info.pop("converged", None)
        atoms.info["time_ps"] = float(self.time_ps[frame])
        atoms.info["temperature_k"] = float(self.temperature_k[frame])
        atoms.calc = SinglePointCalculator(atoms, energy=float(self.energy[frame]))
        return atoms


def replicas(
    molecules: Molecules,
    *,
    copies: int = 1,
    duration_ps: float = 5.0,
    temperature_k: float = 300.0,
    timestep_fs: float = 1.0,
    save_every_fs: float = 20.0,
    friction_per_ps: float = 5.0,
    seed: int = 0,
    minimise: bool = True,
    charge: int | None = None,
    model: AnyModel = None,
    device: str | torch.device = "auto",
    progress: Progress = silent,
) -> list[Replica]:
    """Independent Langevin dynamics of each molecule, all in step. Frames are kept in memory.

    Parameters
    ----------
    molecules, charge, model
        As in `nnpot.relax`.
    copies
        Runs of each molecule, with their own velocities and noise.
    minimise
        Relax first, and start hot enough to settle at the temperature within a few vibrations.

    Returns
    -------
    The copies of the first molecule, then those of the second, and so on.
    """
    _check_count("copies", copies)
    settings = Langevin(
        duration_ps=duration_ps,
        temperature_k=temperature_k,
        timestep_fs=timestep_fs,
        save_every_fs=save_every_fs,
        friction_per_ps=friction_per_ps,
        seed=seed,
    )
    engine, structures = _open(molecules, charge, model, device, progress)
    if (size := int(copies) * settings.n_frames * sum(map(len, structures))) > MAX_POSITIONS:
        raise InputError(
            f"The frames would hold {size:,} positions, and the limit is {MAX_POSITIONS:,}. "
            "Use fewer copies or a longer save_every_fs, or write to disk with nnpot.md."
        )
    for atoms in structures:
        if not (atoms.get_masses() > 0).all():
            raise InputError(
                f"Molecule {atoms.info['entry']} has an atom without mass. Use FixAtoms to fix it."
            )
        # Velocities are drawn anew, so any that were given would be wrong for every frame.
        atoms.arrays.pop("momenta", None)
    if minimise:
        _relax_in_place(engine, structures, START_FMAX, START_STEPS, progress)

    starts = [structures[index] for index in np.repeat(_by_size(structures), copies)]
    origin = np.array([atoms.info["entry"] for atoms in starts])
    batch = Batch.from_atoms(starts)
    frames = simulate(
        engine,
        batch,
        settings,
        frozen=np.concatenate([*map(frozen_atoms, starts)]),
        at_minimum=minimise,
        masses=np.concatenate([atoms.get_masses() for atoms in starts]),
        names=[f"molecule {index}" for index in origin],
    )
    time_ps, (temperature, energy) = np.empty(n := settings.n_frames), np.empty((2, n, len(batch)))
    positions = np.empty((n, len(batch.numbers), 3))
    for row, frame in enumerate(frames):
        for index in origin[~np.isfinite(frame.energy)]:
            raise SimulationError(
                f"The model failed on molecule {index} by {frame.time_ps:g} ps. Use a lower "
                "temperature, or leave that molecule out."
            )
        time_ps[row], temperature[row], energy[row] = frame.time_ps, frame.temperature, frame.energy
        positions[row] = frame.batch.positions
        progress("Dynamics", row + 1, n)
    energy += [engine.references(atoms.numbers) for atoms in starts]
    paths = np.split(positions, batch.starts[1:], axis=1)
    return [
        Replica(int(origin[k]), starts[k], time_ps, temperature[:, k], energy[:, k], paths[k])
        for k in np.argsort(origin, kind="stable")
    ]


def _open(
    molecules: Molecules,
    charge: int | None,
    model: AnyModel,
    device: str | torch.device,
    progress: Progress,
) -> tuple[AnyEngine, list[Atoms]]:
    given = listed(molecules)
    engine = open_engine(attached_model(given) if model is None else model, device=device)
    return engine, read_structures(given, engine.model, charge, progress)


def _relax_in_place(
    engine: AnyEngine, structures: list[Atoms], fmax: float, max_steps: int, progress: Progress
) -> None:
    order = _by_size(structures)
    everything = Batch.from_atoms([structures[index] for index in order])
    for rows in everything.chunks(ATOMS_PER_GROUP):
        progress("Relaxing", int(rows[0]), len(order))
        batch, group = everything.select(rows), [structures[index] for index in order[rows]]
        frozen = np.concatenate([*map(frozen_atoms, group)])
        end = relax_batch(engine, batch, fmax=fmax, max_steps=max_steps, frozen=frozen)
        arrays = zip(batch.split(end.batch.positions), batch.split(end.forces), strict=True)
        for k, (atoms, (positions, forces)) in enumerate(zip(group, arrays, strict=True)):
            energy = float(end.energy[k]) + engine.references(atoms.numbers)
            atoms.positions = positions
            # Another model gives no energy, and no force, where it fails.
            atoms.info["converged"] = bool(end.converged[k] and np.isfinite(energy))
            atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=forces)


def _by_size(structures: Sequence[Atoms]) -> np.ndarray:
    """Their indices. Neighbours in a batch are padded to each other's width."""
    return np.argsort([len(atoms) for atoms in structures], kind="stable")


def _check_count(name: str, value: int) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} is {value}. Give a whole number from 1.")
