"""The aromaticity of a ring, read out of the energy model's atom features."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nnpot.chemistry import RING_SIZES
from nnpot.models.base import PLAIN, Matrices
from nnpot.models.rules import Plain

WIDTH = 96


class RingReadout(Matrices):
    """The multicentre index, on a scale where benzene is 1. It has no biases, like the network."""

    def __init__(self, n_features: int, *, seed: int = 0) -> None:
        super().__init__(np.random.default_rng(seed))
        self.bond = self.matrix(n_features, WIDTH)
        self.ring = self.matrix(WIDTH, WIDTH)
        self.by_size = self.matrix(len(RING_SIZES), WIDTH, 0.1)

    def forward(self, features: Tensor, members: Tensor, rules: Plain = PLAIN) -> Tensor:
        """[..., rings] scores, from `features` [..., atoms, features] and `ring_members`."""
        present = members >= 0
        sizes = present.sum(1)
        following = members.gather(1, (torch.arange(1, members.shape[1] + 1) % sizes[:, None]))
        projected = rules.linear(rules.temper(features), self.bond)
        bonds = rules.silu(projected[..., members, :] + projected[..., following, :])
        mean = (bonds * present[..., None]).sum(-2) / sizes[:, None]
        hidden = rules.silu(rules.linear(mean, self.ring))
        return (hidden * self.by_size[sizes - RING_SIZES[0]]).sum(-1)


def ring_members(rings: Sequence[Sequence[int]]) -> Tensor:
    """[rings, 8] Each ring's atoms in order around it, padded with -1."""
    members = np.full((len(rings), RING_SIZES[-1]), -1)
    for row, ring in zip(members, rings, strict=True):
        row[: len(ring)] = ring
    return torch.from_numpy(members)
