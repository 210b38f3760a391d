"""Langevin dynamics of many structures at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from ase.data import atomic_masses, chemical_symbols

from nnpot.errors import SimulationError, check_range
from nnpot.runtime.batch import Batch, Potential
from nnpot.units import BOLTZMANN, FEMTOSECOND

LONGEST_MOVE = 0.5
"""Å in one step. A hydrogen at 1000 K moves a tenth of that in a femtosecond."""


@dataclass(frozen=True, kw_only=True)
class Langevin:
    """The settings of a run."""

    duration_ps: float = 5.0
    temperature_k: float = 300.0
    timestep_fs: float = 1.0
    save_every_fs: float = 20.0
    friction_per_ps: float = 5.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_range("duration", self.duration_ps, 0, 1e6, "ps")
        check_range("temperature", self.temperature_k, 0, 5000, "K")
        check_range("time step", self.timestep_fs, 0.01, 4, "fs")
        check_range("interval between frames", self.save_every_fs, self.timestep_fs, 1e9, "fs")
        check_range("friction", self.friction_per_ps, 0, 1e4, "/ps")
        check_range("seed", self.seed, 0, 2**31)

    @property
    def n_steps(self) -> int:
        """Steps in the whole run."""
        return round(1000 * self.duration_ps / self.timestep_fs)

    @property
    def stride(self) -> int:
        """Steps between two frames."""
        return round(self.save_every_fs / self.timestep_fs)

    @property
    def n_frames(self) -> int:
        """Frames that `simulate` yields."""
        return max(1, -(-self.n_steps // self.stride))


@dataclass(frozen=True, eq=False)
class Frame:
    """A moment of a run.

    Attributes
    ----------
    energy, kinetic_energy : [structures], eV
    temperature : [structures], K
    """

    batch: Batch
    time_ps: float
    energy: np.ndarray
    kinetic_energy: np.ndarray
    temperature: np.ndarray


def simulate(
    potential: Potential,
    batch: Batch,
    settings: Langevin,
    *,
    frozen: np.ndarray | None = None,
    at_minimum: bool = False,
    masses: np.ndarray | None = None,
    names: Sequence[str] | None = None,
) -> Iterator[Frame]:
    """Integrate with the BAOAB splitting, which is velocity Verlet when there is no friction.

    It yields every `stride`-th step and the last. If the run blows up, the last is the step before.

    Parameters
    ----------
    at_minimum
        Start twice as hot, as half of that energy turns potential within a few vibrations.
    masses : [atoms], u
        The default is those of the elements.
    names
        Of the structures, for the message if one blows up.
    """
    rng = np.random.default_rng(settings.seed)
    free = np.ones(len(batch.numbers)) if frozen is None else 1.0 - frozen
    # For each coordinate, as NumPy is slow to broadcast along an axis of three.
    inertia = (atomic_masses[batch.numbers] if masses is None else masses)[:, None].repeat(
        3, axis=1
    )
    dt = settings.timestep_fs * FEMTOSECOND
    kick = 0.5 * dt * free[:, None] / inertia
    thermal = free[:, None] * np.sqrt(BOLTZMANN * settings.temperature_k / inertia)
    kept = np.exp(-settings.friction_per_ps * settings.timestep_fs / 1000)
    noise = np.sqrt(1 - kept**2) * thermal

    surface, positions = potential.bind(batch), batch.positions
    velocities = np.sqrt(1 + at_minimum) * thermal * rng.standard_normal(positions.shape)
    response = surface(positions)

    def frame(step: int) -> Frame:
        kinetic = batch.total(0.5 * inertia[:, 0] * np.vecdot(velocities, velocities))
        temperature = kinetic / (1.5 * BOLTZMANN * np.maximum(batch.total(free), 1))
        time_ps = step * settings.timestep_fs / 1000
        return Frame(batch.moved(positions), time_ps, response.energy, kinetic, temperature)

    n_steps, stride = settings.n_steps, settings.stride
    for step in range(1, n_steps + 1):
        before = velocities + kick * response.forces
        after = kept * before + noise * rng.standard_normal(positions.shape)
        move = 0.5 * dt * (before + after)
        if np.abs(move).max() > LONGEST_MOVE:
            if step == 1 or (step - 1) % stride:
                yield frame(step - 1)
            atom = np.abs(move).max(axis=1).argmax()
            own = atom - batch.starts[batch.owner[atom]]
            whose = "" if names is None else f" of {names[batch.owner[atom]]}"
            raise blown_up(f"step {step}{whose}", own, batch.numbers[atom], move[atom])
        positions = positions + move
        response = surface(positions)
        velocities = after + kick * response.forces
        if step % stride == 0 and step < n_steps:
            yield frame(step)
    yield frame(n_steps)


def blown_up(when: str, atom: int, number: int, move: np.ndarray) -> SimulationError:
    """The error for an atom of this atomic number that is to `move` too far, in Å."""
    return SimulationError(
        f"The simulation blew up at {when}: atom {atom} ({chemical_symbols[number]}) would move "
        f"{np.linalg.norm(move):.2g} Å. Use a shorter time step, a lower temperature or a "
        "minimised start."
    )
