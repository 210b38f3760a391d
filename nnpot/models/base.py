"""What every family of network has in common."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nnpot.models.config import Architecture
from nnpot.models.inputs import Inputs
from nnpot.models.rules import Plain

PLAIN = Plain()


class Outputs(NamedTuple):
    """Per-atom results. The energy is the sum of `learned` and `analytic`.

    Attributes
    ----------
    learned, analytic : [atoms], eV
        The network's part, and half of each pair term.
    charges : [atoms], e
        They sum to each structure's total charge.
    features : [atoms, features]
    last : [atoms, head]
        What the last layer and the committee read.
    sources : ([atoms, features], [atoms])
        Where relevance ends: the element embeddings, and each atom's part of the total charge.
    distances : [atoms, width], Å
        Of the slots of the near table.
    """

    learned: Tensor
    analytic: Tensor
    charges: Tensor
    features: Tensor
    last: Tensor
    sources: tuple[Tensor, Tensor]
    distances: Tensor


class Matrices(nn.Module):
    """A module whose weights come from its own random generator, not from torch's global one."""

    def __init__(self, generator: np.random.Generator) -> None:
        super().__init__()
        self._generator = generator

    def matrix(self, rows: int, columns: int, gain: float = 1.0) -> nn.Parameter:
        """A weight that multiplies from the right and keeps the variance, times `gain`."""
        values = torch.from_numpy(self._generator.standard_normal((rows, columns), np.float32))
        return nn.Parameter(values * gain / rows**0.5)


class EnergyNetwork(Matrices):
    """Atomic energies, less the element references. Engines and explanations take any of these."""

    energy_per_charge: nn.Parameter

    def __init__(self, shape: Architecture, *, seed: int = 0) -> None:
        super().__init__(np.random.default_rng(seed))
        self.shape = shape

    def forward(self, inputs: Inputs, rules: Plain = PLAIN) -> Outputs:
        raise NotImplementedError
