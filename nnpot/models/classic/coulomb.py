"""The two models of a whole molecule's Coulomb matrix. Sorting its rows makes their energy jump.

Each entry is scaled by the mean of its two atoms' inputs, which are 1, so they share its relevance.
"""

from __future__ import annotations

import zlib

import numpy as np
import torch
from torch import Tensor

from nnpot.models.base import PLAIN, Outputs
from nnpot.models.classic.base import Classic, affine
from nnpot.models.config import Architecture
from nnpot.models.inputs import Inputs
from nnpot.models.rules import Plain
from nnpot.units import BOHR

SORTS = 10
"""Random orders of the rows, over which the network's prediction is averaged."""


def coulomb_matrices(numbers: Tensor, positions: Tensor) -> Tensor:
    """[molecules, n, n] in atomic units, of `numbers` [molecules, n] that are padded with zeros."""
    distances = torch.cdist(positions, positions, compute_mode="donot_use_mm_for_euclid_dist")
    repulsion = numbers[:, :, None] * numbers[:, None] * BOHR / distances.clamp(min=1e-9)
    return repulsion.diagonal_scatter(0.5 * numbers**2.4, dim1=1, dim2=2)


class CoulombModel(Classic):
    """It takes molecules of up to `largest` atoms."""

    def entries(
        self, inputs: Inputs, source: Tensor, noise: Tensor | float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """The sorted matrices' upper triangles and their scales, each [..., molecules, entries].

        `noise` [..., molecules or 1, largest] is added to the sorted norms, to sort once more.
        """
        size, owner = self.shape.largest, inputs.owner
        place = torch.arange(len(owner), device=owner.device) - torch.searchsorted(owner, owner)

        def padded(values: Tensor) -> Tensor:
            empty = values.new_zeros((len(inputs.charge), size, *values.shape[1:]))
            return empty.index_put((owner, place), values)

        numbers = inputs.positions.new_tensor(self.shape.elements)[inputs.species]
        matrices = coulomb_matrices(padded(numbers), padded(inputs.positions))
        norms, order = matrices.norm(dim=2).sort(descending=True, stable=True)
        shuffle = (norms + noise * (norms > 0)).argsort(dim=-1, descending=True, stable=True)
        order = order.expand_as(shuffle).gather(-1, shuffle)
        first, second = (order[..., index] for index in torch.triu_indices(size, size))
        molecule = torch.arange(len(matrices), device=owner.device)[:, None]
        # Padding stands for the whole molecule, whose size it tells.
        mean = self.mean(inputs, source)
        own = mean + padded(source[:, 0] - mean[owner, 0])
        scales = 0.5 * (own[molecule, first] + own[molecule, second])
        return matrices[molecule, first, second].to(source.dtype), scales

    def mean(self, inputs: Inputs, source: Tensor) -> Tensor:
        """[molecules, 1] Of the atoms' inputs."""
        return inputs.total(source) / inputs.total(torch.ones_like(source))

    def forward(self, inputs: Inputs, rules: Plain = PLAIN) -> Outputs:
        source = rules.source(inputs.charge.new_ones((len(inputs.owner), 1)))
        sizes = inputs.total(torch.ones_like(source))
        energy, last = ((x / sizes)[inputs.owner] for x in self.predict(inputs, source, rules))
        far = torch.full_like(source, torch.inf)
        return self.outputs(
            inputs, rules, learned=energy[:, 0], source=source, layers=(last, last), distances=far
        )

    def predict(self, inputs: Inputs, source: Tensor, rules: Plain) -> tuple[Tensor, Tensor]:
        """The energies [molecules, 1] and the last hidden layer [molecules, head]."""
        raise NotImplementedError


class CoulombKernel(CoulombModel):
    """Kernel ridge regression (Rupp et al., Phys. Rev. Lett. 108, 058301, 2012) with `terms`
    Laplacian kernels on sorted matrices (Hansen et al., J. Chem. Theory Comput. 9, 3404, 2013).

    It is written as two layers that are zero for an empty matrix, so relevance passes through it.
    """

    support: Tensor
    coefficients: Tensor
    width: Tensor

    def __init__(self, shape: Architecture, *, seed: int = 0) -> None:
        super().__init__(shape, seed=seed)
        n_entries = shape.largest * (shape.largest + 1) // 2
        self.register_buffer("support", torch.zeros(shape.terms, n_entries, dtype=torch.float32))
        self.register_buffer("coefficients", torch.zeros(shape.terms, dtype=torch.float64))
        self.register_buffer("width", torch.ones(1, dtype=torch.float64))

    def predict(self, inputs: Inputs, source: Tensor, rules: Plain) -> tuple[Tensor, Tensor]:
        values, scales = self.entries(inputs, source)
        support, entries = self.support, values * scales
        from_empty = support.sum(1)
        if entries.requires_grad:
            steps = (rules.activation(lambda x: (x - support).abs() - support, x) for x in entries)
            farther = torch.stack([step.sum(1) for step in steps])
        else:
            farther = torch.cdist(entries, support, p=1) - from_empty
        at_empty = torch.exp(-from_empty / self.width)
        change = rules.activation(lambda x: at_empty * torch.expm1(-x / self.width), farther)
        energy = rules.linear(change + at_empty * self.mean(inputs, source), self.coefficients)
        return energy[:, None], energy.new_zeros((len(energy), self.shape.head))


class CoulombNetwork(CoulombModel):
    """Montavon et al., NIPS 25 (2012): randomly sorted matrices, each entry spread over unit steps
    into `terms` nearly binary inputs, and layers of `hidden` and `head` sigmoidal units.
    """

    entry: Tensor
    threshold: Tensor
    centre: Tensor

    def __init__(self, shape: Architecture, *, seed: int = 0) -> None:
        super().__init__(shape, seed=seed)
        self.expand = self.biased(shape.terms, shape.hidden)
        self.head = self.biased(shape.hidden, shape.head)
        self.energy_head = self.biased(shape.head, 1, 0.3)
        for name in ("entry", "threshold", "centre"):
            self.register_buffer(name, torch.zeros(shape.terms, dtype=torch.float32))
        self.eval()

    def binarised(self, values: Tensor) -> Tensor:
        """[..., entries] to [..., terms]."""
        return torch.tanh(values[..., self.entry.long()] - self.threshold) - self.centre

    def predict(self, inputs: Inputs, source: Tensor, rules: Plain) -> tuple[Tensor, Tensor]:
        # Training sees a new order each time. The batch seeds it, so a resumed run sees the same.
        seed = zlib.crc32(inputs.positions.numpy(force=True).tobytes()) if self.training else 0
        draws = (1, len(inputs.charge)) if self.training else (SORTS, 1)
        noise = np.random.default_rng(seed).standard_normal((*draws, self.shape.largest))
        values, scales = self.entries(inputs, source, inputs.positions.new_tensor(noise))
        state = self.binarised(values) * scales[..., self.entry.long()]
        one = self.mean(inputs, source).expand(len(state), -1, -1)
        for weights in (self.expand, self.head):
            state = rules.activation(torch.tanh, affine(state, one, weights, rules))
        return affine(state, one, self.energy_head, rules).mean(0), state.mean(0)
