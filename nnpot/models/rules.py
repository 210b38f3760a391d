"""The network's building blocks, as the places where relevance needs a rule of its own.

Every other operation on features is linear and has no bias. So with a class of `propagation.py` in
place of `Plain` the values are unchanged, and gradient times input is relevance.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from nnpot.models.inputs import Table


class Plain:
    """The blocks with their true derivatives, of every order."""

    def source(self, values: Tensor) -> Tensor:
        """Mark an input: the atoms' embeddings [atoms, features], or their shares of the charge."""
        return values

    def linear(self, x: Tensor, weights: Tensor) -> Tensor:
        """A product with scalar features, whose signs do not depend on the orientation."""
        return x @ weights if weights.ndim == 2 else (x * weights).sum(-1)

    def message(self, values: Tensor) -> Tensor:
        """Mark what an atom sends to its neighbours."""
        return values

    def edge(self, factor: Tensor, table: Table, axis: int = 1) -> Tensor:
        """Mark a factor of each pair, whose `axis` runs over the slots of `table`."""
        return factor

    def weight(self, factor: Tensor) -> Tensor:
        """Mark a factor that scales a signal and carries none itself."""
        return factor

    def square(self, x: Tensor) -> Tensor:
        """x², with the relevance split equally between the two factors."""
        return x * self.weight(x)

    def product(self, value: Tensor, degree: int) -> Tensor:
        """Mark a sum of products of `degree` signals each, which share its relevance equally."""
        return value

    def silu(self, x: Tensor) -> Tensor:
        """x σ(x)."""
        return x * self.weight(torch.sigmoid(x))

    def activation(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Any function of each number that is zero at zero."""
        return function(x)

    def temper(self, x: Tensor) -> Tensor:
        """Scale down each row that is large, which keeps unfamiliar geometries from exploding."""
        return x * self.weight(torch.rsqrt(0.5 + 0.5 * (x * x).mean(-1, keepdim=True)))

    def partner(self, values: Tensor) -> Tensor:
        """Mark the neighbour's side of a pair term that is symmetric in its two atoms."""
        return values

    def both_sides(self, energies: Tensor) -> Tensor:
        """Mark each atom's sum of such terms."""
        return energies


class ForcesOnly(Plain):
    """A symmetric term is differentiated by its own atom alone, and that is counted twice.

    It halves the cost of the long-range terms, and is exact for first derivatives only.
    """

    def partner(self, values: Tensor) -> Tensor:
        return values.detach()

    def both_sides(self, energies: Tensor) -> Tensor:
        return 2 * energies - energies.detach()
