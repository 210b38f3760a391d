"""Link hydrogens, which stand on cut bonds. TorchScript compiles this module for TorchForce."""

import numpy as np
import torch
from torch import Tensor, nn


class Links(nn.Module):
    """The last atoms of a region are replaced by hydrogens, `lengths` Å from their `holders`."""

    holders: Tensor
    lengths: Tensor

    def __init__(self, holders: np.ndarray, lengths: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("holders", torch.tensor(holders, dtype=torch.int64))
        self.register_buffer("lengths", torch.tensor(lengths, dtype=torch.float64)[:, None])

    def forward(self, positions: Tensor) -> Tensor:
        """[atoms, 3] Å, with the hydrogens in place."""
        n_real, axes, _ = self._cuts(positions)
        return torch.cat([positions[:n_real], positions[self.holders] + self.lengths * axes])

    @torch.jit.export
    def pull_back(self, positions: Tensor, forces: Tensor) -> Tensor:
        """The `forces` with those on the hydrogens passed to both ends of their bonds."""
        n_real, axes, shares = self._cuts(positions)
        own = forces[n_real:]
        outer = shares * (own - axes * (own * axes).sum(1, keepdim=True))
        return torch.cat([forces[:n_real].index_add(0, self.holders, own - outer), outer])

    def _cuts(self, positions: Tensor) -> tuple[int, Tensor, Tensor]:
        n_real = positions.shape[0] - self.holders.shape[0]
        bonds = positions[n_real:] - positions[self.holders]
        spans = torch.linalg.vector_norm(bonds, dim=1, keepdim=True)
        return n_real, bonds / spans, self.lengths / spans
