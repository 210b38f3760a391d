"""The inverse Hessians of many molecules as dense matrices, which a GPU updates all at once.

Beside a GPU's force call, a sparse solve and L-BFGS on the host would take most of the time.
"""

from __future__ import annotations

import numpy as np
import torch
from ase.data import covalent_radii
from torch import Tensor

from nnpot.dynamics.stiffness import DECAY, REACH, SIDEWAYS, SINGLE_BOND, SQUEEZED, WEAKEST
from nnpot.runtime.batch import Batch

MOST_ENTRIES_PER_ATOM = 2000
"""Padding included. It admits molecules of up to 220 atoms, and keeps memory linear."""


def suits_dense(batch: Batch) -> bool:
    """Whether the structures are molecules, small and of like size."""
    entries = len(batch) * (3 * int(batch.sizes.max())) ** 2
    return not batch.pbc.any() and entries <= MOST_ENTRIES_PER_ATOM * len(batch.numbers)


class DenseInverse:
    """It starts as the inverse of `Stiffness`, whose parameters it takes, and learns by BFGS."""

    def __init__(
        self, batch: Batch, *, anchor: float, frozen: np.ndarray, device: torch.device
    ) -> None:
        self._device, self._shape = device, (len(batch), int(batch.sizes.max()))
        slots = np.flatnonzero(np.arange(self._shape[1]) < batch.sizes[:, None])
        self._slots = torch.from_numpy(slots).to(device)
        atoms = np.c_[batch.positions, covalent_radii[batch.numbers], ~frozen]
        positions, radii, free = self._padded(atoms).split([3, 1, 1], dim=2)
        matrix, free = _springs(positions, radii), free.repeat_interleave(3, dim=1)
        matrix.mul_(free).mul_(free.mT).diagonal(dim1=1, dim2=2).add_(anchor)
        self._matrix = torch.cholesky_inverse(torch.linalg.cholesky(matrix)).mul_(free)

    def displacement(self, forces: np.ndarray) -> np.ndarray:
        """H⁻¹ F for `forces` [atoms, 3], in Å."""
        product = self._matrix @ self._padded(forces).view(len(self._matrix), -1, 1)
        return product.view(-1, 3)[self._slots].cpu().numpy()

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        """Take in a step and its change of gradient [atoms, 3], whose product is 1 or 0."""
        step_, change_ = (self._padded(a).view(len(self._matrix), -1, 1) for a in (step, change))
        image = self._matrix @ change_
        left = torch.cat([step_, image], dim=2)
        right = torch.cat([(1 + change_.mT @ image) * step_ - image, -step_], dim=2)
        self._matrix.baddbmm_(left, right.mT)

    def _padded(self, values: np.ndarray) -> Tensor:
        """[structures, widest, columns], from `values` [atoms, columns]."""
        own = torch.from_numpy(values).to(self._device)
        padded = own.new_zeros(*self._shape, own.shape[1])
        padded.view(-1, own.shape[1])[self._slots] = own
        return padded


def _springs(positions: Tensor, radii: Tensor) -> Tensor:
    """[structures, 3 widest, 3 widest] The spring model, where padding has a radius of zero."""
    vectors = positions[:, :, None] - positions[:, None]
    distances = torch.linalg.vector_norm(vectors, dim=3)
    constants = SINGLE_BOND * torch.exp(-DECAY * (distances - radii - radii.mT).clamp(min=SQUEEZED))
    constants *= (constants > WEAKEST) & (distances < REACH) & (radii * radii.mT * distances > 0)
    axes = vectors / distances.clamp(min=1e-9)[..., None]
    blocks = torch.einsum("sijx,sijy->sixjy", axes, (SIDEWAYS - 1) * constants[..., None] * axes)
    blocks.diagonal(dim1=2, dim2=4).sub_(SIDEWAYS * constants[..., None])
    blocks.diagonal(dim1=1, dim2=3).sub_(blocks.sum(dim=3).permute(0, 2, 3, 1))
    return blocks.reshape(len(blocks), 3 * positions.shape[1], -1)
