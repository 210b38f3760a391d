"""What the classic models share: biases that conserve relevance, and no charges."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from nnpot.models.base import EnergyNetwork, Outputs
from nnpot.models.config import Architecture
from nnpot.models.inputs import Inputs
from nnpot.models.rules import Plain


class Classic(EnergyNetwork):
    """The total charge adds only a constant for each of its units."""

    def __init__(self, shape: Architecture, *, seed: int = 0) -> None:
        super().__init__(shape, seed=seed)
        self.energy_per_charge = nn.Parameter(torch.zeros(1, dtype=torch.float32))

    def biased(self, rows: int, columns: int, gain: float = 1.0) -> nn.Parameter:
        """A `matrix` for `affine`, with a last row of biases."""
        return nn.Parameter(nn.functional.pad(self.matrix(rows, columns, gain).data, (0, 0, 0, 1)))

    def outputs(
        self,
        inputs: Inputs,
        rules: Plain,
        *,
        learned: Tensor,
        source: Tensor,
        layers: tuple[Tensor, Tensor],
        distances: Tensor,
    ) -> Outputs:
        """`layers` are the features and the last hidden layer."""
        sizes = inputs.total(torch.ones_like(learned))
        held = rules.source((inputs.charge / sizes)[inputs.owner])
        learned, unknown = learned + self.energy_per_charge * held, torch.full_like(held, torch.nan)
        return Outputs(learned, torch.zeros_like(held), unknown, *layers, (source, held), distances)


def affine(x: Tensor, one: Tensor, weights: Tensor, rules: Plain) -> Tensor:
    """x W + b, where b multiplies the input `one` [..., 1], which so takes the bias's relevance."""
    return rules.linear(torch.cat([x, one], dim=-1), weights)
