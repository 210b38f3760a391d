"""Relaxing many structures at once, by L-BFGS on top of the spring model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from ase.data import covalent_radii

from nnpot.dynamics.inverse import DenseInverse, suits_dense
from nnpot.dynamics.stiffness import Stiffness, limit_step
from nnpot.runtime.batch import Batch, Potential

MEMORY = 20
ANCHOR = 0.1
STEPS_PER_BATCH = 40
"""Then the springs are placed anew."""
DENSE_ON = ("cuda",)
"""Devices that keep the inverse Hessians of small molecules themselves."""
DROPPED_SHARE = {"cpu": 0.2, "cuda": 0.6}
"""Finished structures leave in groups of this share. A change of batch costs a few steps on a CPU,
and many on a GPU."""
LONGEST_STEP = 0.4
"""Å."""
UPHILL = 2e-3
"""eV. A step that raises the energy by more is taken back."""
TETHER_SLACK = 0.3
"""Å beyond the covalent radii, past which a tether pulls."""
TETHER_STIFFNESS = 40.0
"""eV/Å²."""


@dataclass(frozen=True, eq=False)
class Relaxed:
    """Where each structure ended.

    Attributes
    ----------
    energy : [structures], eV
    forces : [atoms, 3], eV/Å
        Zero on frozen atoms.
    converged : [structures]
    held : [structures]
        Whether a tether is keeping a bond from breaking.
    """

    batch: Batch
    energy: np.ndarray
    forces: np.ndarray
    converged: np.ndarray
    held: np.ndarray


def relax(
    potential: Potential,
    batch: Batch,
    *,
    fmax: float = 0.01,
    max_steps: int = 500,
    frozen: np.ndarray | None = None,
    tethers: np.ndarray | None = None,
) -> Relaxed:
    """Move each structure downhill until no force exceeds `fmax`, in eV/Å. Cells stay fixed.

    Parameters
    ----------
    frozen : [atoms]
        True for atoms that must not move.
    tethers : [bonds, 2]
        Bonds of molecules, as indices into the batch, that must not break. They feel nothing at
        ordinary lengths.
    """
    frozen = np.zeros(len(batch.numbers), dtype=bool) if frozen is None else frozen
    tethers = np.zeros((0, 2), dtype=int) if tethers is None else tethers
    positions, energy = batch.positions.copy(), np.zeros(len(batch))
    converged, active = np.zeros(len(batch), dtype=bool), np.arange(len(batch))
    forces, history = np.zeros_like(positions), np.zeros((0, 2, len(batch.numbers), 3))
    device = getattr(potential, "device", torch.device("cpu"))
    while len(active) and max_steps > 0:
        atoms = batch.atom_indices(active)
        renumbered = np.full(len(batch.numbers), -1)
        renumbered[atoms] = np.arange(len(atoms))
        bonds = renumbered[tethers[renumbered[tethers[:, 0]] >= 0]]
        part = batch.moved(positions).select(active)
        descent = _Descent(potential, part, frozen[atoms], bonds, history, device)
        for _ in range(min(max_steps, STEPS_PER_BATCH)):
            done = part.longest(descent.forces) < fmax
            if done.mean() > DROPPED_SHARE[device.type]:
                break
            descent.step(~done)
            max_steps -= 1
        done = part.longest(descent.forces) < fmax
        positions[atoms], forces[atoms] = descent.positions, descent.forces
        energy[active], converged[active] = descent.energy, done
        active, history = active[~done], np.array(descent.history).reshape(-1, 2, len(atoms), 3)
        history = history[:, :, ~done[part.owner]]
    stretch = _stretch(batch.numbers, positions, tethers)[0]
    held = np.isin(np.arange(len(batch)), batch.owner[tethers[stretch > 0, 0]])
    return Relaxed(batch.moved(positions), energy, forces, converged, held)


class _Descent:
    """One L-BFGS search for each structure of a batch, in step with each other."""

    def __init__(
        self,
        potential: Potential,
        batch: Batch,
        frozen: np.ndarray,
        tethers: np.ndarray,
        history: np.ndarray,
        device: torch.device,
    ) -> None:
        self._batch, self._surface = batch, potential.bind(batch)
        self._frozen, self._tethers = frozen, tethers
        self.positions = batch.positions
        self.energy, self.forces = self._evaluate(batch.positions)
        self._dense: DenseInverse | None = None
        if device.type in DENSE_ON and suits_dense(batch):
            self._dense = DenseInverse(batch, anchor=ANCHOR, frozen=frozen, device=device)
            for step, change in history:
                self._dense.learn(step, change)
        else:
            self._stiffness = Stiffness(batch, anchor=ANCHOR, frozen=frozen)
        self._reach = np.full(len(batch), LONGEST_STEP)
        self.history = list(history)
        """Each step and the change of gradient over it, scaled so that their product is 1 or 0."""

    def step(self, moving: np.ndarray) -> None:
        """Try one step of the structures marked in `moving`."""
        batch = self._batch
        step = limit_step(batch, self._direction(), self._reach) * moving[batch.owner, None]
        energy, forces = self._evaluate(self.positions + step)
        change = self.forces - forces
        curvature = self._dot(step, change)
        scale = np.where(curvature > 1e-12, 1 / np.sqrt(np.maximum(curvature, 1e-12)), 0.0)
        self.history = [*self.history[1 - MEMORY :], np.array([step, change]) * scale]
        if self._dense is not None:
            self._dense.learn(*self.history[-1])

        accepted = energy < self.energy + UPHILL
        shorter = np.maximum(0.4 * batch.longest(step), 1e-4)
        self._reach = np.where(accepted, np.minimum(2 * self._reach, LONGEST_STEP), shorter)
        self.energy = np.where(accepted, energy, self.energy)
        self.forces = np.where(accepted[batch.owner, None], forces, self.forces)
        self.positions = self.positions + step * accepted[batch.owner, None]

    def _direction(self) -> np.ndarray:
        if self._dense is not None:
            return self._dense.displacement(self.forces)
        direction, weights = self.forces, []
        for step, change in reversed(self.history):
            weights.append(self._dot(step, direction))
            direction = direction - weights[-1] * change
        direction = self._stiffness.displacement(direction)
        for (step, change), weight in zip(self.history, reversed(weights), strict=True):
            direction += (weight - self._dot(change, direction)) * step
        return direction

    def _dot(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """[atoms, 3] Each structure's scalar product, for each of its coordinates."""
        products = np.add.reduceat((a * b).ravel(), 3 * self._batch.starts)
        # NumPy broadcasts along an axis of three several times slower than it repeats.
        return products.repeat(3 * self._batch.sizes).reshape(-1, 3)

    def _evaluate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        response = self._surface(positions)
        energy, forces = response.energy.copy(), response.forces.copy()
        stretch, axes = _stretch(self._batch.numbers, positions, self._tethers)
        for bond in np.flatnonzero(stretch > 0):
            pair = self._tethers[bond]
            energy[self._batch.owner[pair[0]]] += 0.5 * TETHER_STIFFNESS * stretch[bond] ** 2
            forces[pair] += TETHER_STIFFNESS * stretch[bond] * np.array([axes[bond], -axes[bond]])
        forces[self._frozen] = 0.0
        return energy, forces


def _stretch(
    numbers: np.ndarray, positions: np.ndarray, tethers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far each tether is past its slack, in Å, and its direction."""
    vectors = positions[tethers[:, 1]] - positions[tethers[:, 0]]
    lengths = np.sqrt(np.vecdot(vectors, vectors))
    slack = covalent_radii[numbers[tethers]].sum(1) + TETHER_SLACK
    return lengths - slack, vectors / lengths[:, None]
