"""Rules of layer-wise relevance propagation, and the baselines that they are compared with.

The rules differ in the products with scalar features. Vectors and tensors always take the 0 rule,
for the signs of their components turn with the molecule.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from nnpot.models.inputs import Table
from nnpot.models.rules import Plain

EPSILON = 0.01
GAMMA = 0.1


class Sensitivity(Plain):
    """True derivatives, by the inputs."""

    def source(self, values: Tensor) -> Tensor:
        return values.detach().requires_grad_()


class Zero(Sensitivity):
    """The 0 rule: gates and norms are constants, so all relevance follows the signal.

    Parameters
    ----------
    by_pair
        Stop relevance at the first message that it meets on its way back, and list the factors of
        the pairs in `edges`, each with its table and slot axis.
    """

    def __init__(self, *, by_pair: bool = False) -> None:
        self._by_pair = by_pair
        self.edges: list[tuple[Tensor, Table, int]] = []

    def message(self, values: Tensor) -> Tensor:
        return values.detach() if self._by_pair else values

    def edge(self, factor: Tensor, table: Table, axis: int = 1) -> Tensor:
        if self._by_pair:
            factor = factor.detach().requires_grad_()
            self.edges.append((factor, table, axis))
        return factor

    def weight(self, factor: Tensor) -> Tensor:
        return factor.detach()

    def product(self, value: Tensor, degree: int) -> Tensor:
        return torch.lerp(value.detach(), value, 1 / degree)

    def activation(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        fixed = x.detach()
        return x * torch.where(fixed == 0, 0.0, function(fixed) / fixed)


class Epsilon(Zero):
    """R_i = Σ_j z_ij / (z_j + ε sign z_j) R_j. Weak neurons absorb what they are given."""

    def linear(self, x: Tensor, weights: Tensor) -> Tensor:
        z = super().linear(x, weights)
        size = z.detach().abs()
        return torch.lerp(z.detach(), z, size / (size + EPSILON))


class Gamma(Zero):
    """Contributions z_ij of the same sign as their sum count 1 + γ times, and the others once."""

    opposing = 1 / (1 + GAMMA)

    def linear(self, x: Tensor, weights: Tensor) -> Tensor:
        z = super().linear(x, weights)
        agreeing = 0.5 * (z + z.detach().sign() * super().linear(x.abs(), weights.abs()))
        favoured = torch.lerp(agreeing, z, self.opposing)
        ratio = torch.where(favoured == 0, 0.0, z / favoured).detach()
        return z.detach() + ratio * (favoured - favoured.detach())


class ZPlus(Gamma):
    """Deep Taylor's z⁺ rule, mirrored for negative neurons: opposing contributions get nothing."""

    opposing = 0.0


class Deconvolution(Zero):
    """Going back through an activation, the signal itself is rectified, whatever came forward."""

    def silu(self, x: Tensor) -> Tensor:
        return self.activation(torch.nn.functional.silu, x)

    def activation(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        return _RectifiedBackward.apply(function, x)


class Masked(Plain):
    """The network with the embeddings of the atoms multiplied by `kept` [atoms]."""

    def __init__(self, kept: Tensor) -> None:
        self._kept = kept

    def source(self, values: Tensor) -> Tensor:
        return values * self._kept[:, None] if values.ndim == 2 else values


class _RectifiedBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        return function(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, gradient.relu()


RULES: dict[str, type[Zero]] = {"0": Zero, "epsilon": Epsilon, "gamma": Gamma, "z+": ZPlus}
BASELINES = ("sensitivity", "deconvolution", "occlusion")
DEFAULT_RULE = "0"
"""docs/validation.md has the evidence."""
