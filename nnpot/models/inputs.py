"""What a network reads: atoms, and padded tables of their neighbours."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Table(NamedTuple):
    """Each atom's neighbours, padded to one width. Every pair stands in it twice.

    A padding slot points at its own atom, with an offset beyond every cutoff.

    Attributes
    ----------
    neighbour : [atoms, width], int32
    mirror : [atoms, width], int32
        The slot in the neighbour's row that points back, as an index into the flattened table.
        Only gradients read it, and under `ForcesOnly` not those of the far table.
    offsets : [3, atoms, width], Å
        The lattice vector to add to the neighbour's position: float64 in the near table, and of
        the network's precision in the far one, which is ten times as large.
    """

    neighbour: Tensor
    mirror: Tensor
    offsets: Tensor

    def gather(self, values: Tensor) -> Tensor:
        """[atoms, ...] to [atoms, width, ...]: the values of each atom's neighbours."""
        return _Gather.apply(values, self.neighbour, self.mirror)

    def convolve(self, weights: Tensor, values: Tensor) -> Tensor:
        """Sum the neighbours' `values` [atoms, m, c] with `weights` [atoms, width, c].

        The weights must be the same in both directions of a pair, as functions of distance are.
        """
        return _Convolve.apply(weights, values, self)

    def vectors(
        self, starts: Tensor, ends: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The x, y and z components [atoms, width] of the vectors to the neighbours, in Å.

        `starts` and `ends` are both the positions; they differ only in how they are differentiated.
        Differences are taken in float64, so that atoms far from the origin lose no precision.
        """
        x, y, z = (
            (self.gather(ends[:, axis]) - starts[:, axis, None] + self.offsets[axis]).to(dtype)
            for axis in range(3)
        )
        return x, y, z


class Inputs(NamedTuple):
    """One or more structures, laid end to end.

    Attributes
    ----------
    positions : [atoms, 3], Å, float64
    species : [atoms]
        Indices into the architecture's elements.
    owner : [atoms]
        The structure of each atom.
    charge : [structures], e
    near, far
        Neighbours within at least the cutoff and the long cutoff.
    """

    positions: Tensor
    species: Tensor
    owner: Tensor
    charge: Tensor
    near: Table
    far: Table

    def total(self, values: Tensor) -> Tensor:
        """Sum per-atom values over each structure."""
        totals = values.new_zeros((self.charge.shape[0], *values.shape[1:]))
        return totals.index_add(0, self.owner, values)

    def flatten(self) -> list[Tensor]:
        """The tensors, in the order that `unflatten` reads."""
        return [*self[:4], *self.near, *self.far]

    @classmethod
    def unflatten(cls, tensors: Any) -> Inputs:
        """The inverse of `flatten`."""
        positions, species, owner, charge = tensors[:4]
        return cls(positions, species, owner, charge, Table(*tensors[4:7]), Table(*tensors[7:10]))


N_INPUTS = 10


class _Gather(torch.autograd.Function):
    """Indexing whose gradient is another gather, through the mirror slots.

    PyTorch's own gradient is a scatter, which does not vectorise on a CPU and is not deterministic
    on a GPU.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor, neighbour: Tensor, mirror: Tensor) -> Tensor:
        ctx.table = neighbour, mirror
        return torch.ops.aten._unsafe_index(values, [neighbour])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Collect.apply(gradient, *ctx.table), None, None


class _Collect(torch.autograd.Function):
    """The transpose of `_Gather`: the sum, for each atom, of the slots that point at it."""

    @staticmethod
    def forward(ctx: Any, slots: Tensor, neighbour: Tensor, mirror: Tensor) -> Tensor:
        ctx.table = neighbour, mirror
        return torch.ops.aten._unsafe_index(slots.flatten(0, 1), [mirror]).sum(1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Gather.apply(gradient, *ctx.table), None, None


class _Convolve(torch.autograd.Function):
    """A symmetric sum is its own transpose, so its gradient needs no array of every message."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, values: Tensor, table: Table) -> Tensor:
        ctx.table = table
        ctx.save_for_backward(weights, values)
        # As separate sums, the compiler makes them one loop, which finds each neighbour once.
        return torch.stack([(weights * own).sum(1) for own in table.gather(values).unbind(2)], 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        weights, values = ctx.saved_tensors
        by_weights = None
        if ctx.needs_input_grad[0]:
            by_weights = _Overlap.apply(gradient, values, ctx.table)
        return by_weights, ctx.table.convolve(weights, gradient), None


class _Overlap(torch.autograd.Function):
    """The gradient of `_Convolve` by its weights.

    Its own gradient, which force training needs, is a change of those weights. That is symmetric
    as they are, so it can be convolved too.
    """

    @staticmethod
    def forward(ctx: Any, own: Tensor, other: Tensor, table: Table) -> Tensor:
        ctx.table = table
        ctx.save_for_backward(own, other)
        return (own[:, None] * table.gather(other)).sum(2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        own, other = ctx.saved_tensors
        return ctx.table.convolve(gradient, other), ctx.table.convolve(gradient, own), None
