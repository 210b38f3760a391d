"""A spring model of the Hessian, from distances alone.

Dividing forces by it makes bonds and torsions move at a similar pace, so relaxation takes tens of
steps instead of hundreds and successive thermal samples are nearly independent.
"""

from __future__ import annotations

import numpy as np
from ase.data import covalent_radii
from scipy import sparse
from scipy.sparse.linalg import splu

from nnpot.runtime.batch import Batch
from nnpot.runtime.search import batch_pairs

SINGLE_BOND = 36.0
"""eV/Å², at the sum of the covalent radii."""
DECAY = 2.9
"""1/Å. It gives multiple bonds, angles and hydrogen bonds about their real force constants."""
SIDEWAYS = 0.07
"""Stiffness across a spring, as a share of that along it."""
WEAKEST = 0.3
"""eV/Å². Softer springs are dropped, to keep the matrix sparse."""
REACH = 3.5
SQUEEZED = -0.5
"""Å from the covalent radii. A shorter spring is no stiffer."""


class Stiffness:
    """The sparse matrix H = BᵀB of a batch, factorised once.

    Parameters
    ----------
    anchor : eV/Å²
        A spring that holds each atom in place, which bounds the steps along soft modes.
    frozen : [atoms]
        Atoms that never move.
    """

    def __init__(self, batch: Batch, *, anchor: float, frozen: np.ndarray | None = None) -> None:
        n_atoms = len(batch.numbers)
        first, second, offsets, distances = batch_pairs(batch, batch.positions, REACH)
        radii = covalent_radii[batch.numbers]
        stretch = np.maximum(distances - radii[first] - radii[second], SQUEEZED)
        constants = SINGLE_BOND * np.exp(-DECAY * stretch)
        kept = constants > WEAKEST
        first, second = first[kept], second[kept]
        axes = batch.positions[second] - batch.positions[first] + offsets[kept]
        axes /= distances[kept, None]

        along = axes[:, :, None] * axes[:, None, :]
        roots = along + np.sqrt(SIDEWAYS) * (np.eye(3) - along)
        roots *= np.sqrt(constants[kept])[:, None, None]
        springs = sparse.bsr_array(
            (
                np.stack([roots, -roots], axis=1).reshape(-1, 3, 3),
                np.c_[first, second].ravel(),
                2 * np.arange(len(first) + 1),
            ),
            shape=(3 * len(first), 3 * n_atoms),
        )
        self._free = np.arange(3 * n_atoms)
        if frozen is not None:
            self._free = self._free[~np.repeat(frozen, 3)]
        anchors = np.sqrt(anchor) * sparse.eye_array(3 * n_atoms)
        self._root = sparse.vstack([springs.tocsr(), anchors.tocsr()]).tocsc()[:, self._free]
        self._factors = splu(
            (self._root.T @ self._root).tocsc(),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0.0,
            options={"SymmetricMode": True},
        )

    def displacement(self, forces: np.ndarray) -> np.ndarray:
        """H⁻¹ F: where the springs yield to `forces` [atoms, 3], in Å."""
        result = np.zeros(forces.size)
        result[self._free] = self._factors.solve(forces.ravel()[self._free])
        return result.reshape(-1, 3)

    def random_forces(self, rng: np.random.Generator, n_atoms: int) -> np.ndarray:
        """[atoms, 3] Gaussian forces of covariance H."""
        result = np.zeros(3 * n_atoms)
        result[self._free] = self._root.T @ rng.standard_normal(self._root.shape[0])
        return result.reshape(-1, 3)


def limit_step(batch: Batch, step: np.ndarray, longest: float | np.ndarray) -> np.ndarray:
    """Shorten each structure's step so that no atom moves farther than `longest` Å."""
    return step * (longest / np.maximum(batch.longest(step), longest))[batch.owner, None]
