"""The one definition of the energy. Forces, fast paths and explanations all derive from it."""

from __future__ import annotations

import numpy as np
import torch
from ase.data import covalent_radii
from torch import Tensor, nn

from nnpot.models import pair_terms
from nnpot.models.base import PLAIN, EnergyNetwork, Matrices, Outputs
from nnpot.models.config import Architecture
from nnpot.models.geometry import DEGREES, Geometry, cubic_invariants, describe, project
from nnpot.models.inputs import Inputs, Table
from nnpot.models.rules import Plain

SHARE_RANGE = 8.0
"""The largest logit with which an atom bids for the total charge."""


class Layer(Matrices):
    """One round of messages, and the update of each atom from them."""

    def __init__(self, shape: Architecture, generator: np.random.Generator, *, first: bool) -> None:
        super().__init__(generator)
        self.shape = shape
        self.project = project
        """The compiler for CPUs puts loops in its place."""
        self.passed = 0 if first else shape.passed
        self.channels = shape.first_channels if first else shape.channels
        summed, invariants = shape.radial * self.channels, (4 if shape.cubic else 2) * shape.moments
        self.send = self.matrix(shape.features, self.channels + self.passed)
        self.vectors = self.matrix(summed + self.passed, shape.moments, 1.5)
        self.tensors = self.matrix(summed + self.passed, shape.moments, 1.5)
        self.expand = self.matrix(shape.features + summed + invariants, shape.hidden)
        self.reduce = self.matrix(shape.hidden, shape.features)

    def forward(
        self, state: Tensor, moments: Tensor | None, geometry: Geometry, near: Table, rules: Plain
    ) -> tuple[Tensor, Tensor]:
        """Update the scalars [atoms, features] and the l = 1 and 2 moments [atoms, 8, moments]."""
        sent, gates = rules.linear(state, self.send).split([self.channels, self.passed], dim=1)
        sums = self.project(geometry, near, rules.message(sent))
        sums = sums.reshape(-1, sum(DEGREES), self.shape.radial * self.channels)
        scalars, *directed = sums.split(DEGREES, dim=1)
        if moments is not None and self.passed:
            outgoing = moments[..., : self.passed] * rules.weight(2 * torch.sigmoid(gates))[:, None]
            arrived = near.convolve(geometry.falloff, rules.message(outgoing))
            pairs = zip(directed, arrived.split(DEGREES[1:], dim=1), strict=True)
            directed = [torch.cat(pair, dim=2) for pair in pairs]
        vectors, tensors = (part.contiguous() for part in directed)
        mixed = torch.cat([vectors @ self.vectors, tensors @ self.tensors], dim=1)
        if moments is not None:
            mixed = mixed + 0.5 * moments
        invariants = [rules.square(part).sum(1) for part in mixed.split(DEGREES[1:], dim=1)]
        if self.shape.cubic:
            invariants += [rules.product(cube, 3) for cube in cubic_invariants(mixed)]
        seen = rules.temper(torch.cat([state, scalars[:, 0], *invariants], dim=1))
        hidden = rules.silu(rules.linear(seen, self.expand))
        return state + rules.linear(hidden, self.reduce), mixed


class Network(EnergyNetwork):
    """Atomic energies and charges, less the element references."""

    core_radius: Tensor
    core_charge: Tensor

    def __init__(self, shape: Architecture, *, seed: int = 0) -> None:
        super().__init__(shape, seed=seed)
        n_elements = len(shape.elements)
        self.embedding = self.matrix(n_elements, shape.features, n_elements**0.5)
        self.layers = nn.ModuleList(
            Layer(shape, self._generator, first=index == 0) for index in range(shape.layers)
        )
        self.bid = self.matrix(shape.features, 2, 0.3)
        self.charge_embedding = self.matrix(1, shape.features, 2.0)
        self.energy_per_charge = nn.Parameter(torch.zeros(1, dtype=torch.float32))
        self.charge_head = self.matrix(shape.features, 1, 0.05)
        self.head = self.matrix(shape.features, shape.head)
        self.energy_head = self.matrix(shape.head, 1, 0.3)

        radii = torch.tensor(covalent_radii[list(shape.elements)], dtype=torch.float32)
        numbers = torch.tensor(shape.elements, dtype=torch.float32)
        # The square root of C6 in eV Å⁶, started from a fit of tabulated values to the radii.
        self.dispersion = nn.Parameter(torch.sqrt(1.5 + 33 * radii**4))
        self.register_buffer("core_radius", 0.8 * radii.clamp(min=0.38))
        self.register_buffer("core_charge", numbers.clamp(max=10.0))

    def forward(self, inputs: Inputs, rules: Plain = PLAIN) -> Outputs:
        dtype = self.embedding.dtype
        near_vectors = inputs.near.vectors(inputs.positions, inputs.positions, dtype)
        distances = torch.sqrt(_squared(near_vectors))
        geometry = describe(near_vectors, distances, self.shape)
        geometry = geometry._replace(
            basis=rules.edge(geometry.basis, inputs.near, 2),
            falloff=rules.edge(geometry.falloff, inputs.near),
        )

        elements = rules.source(self.embedding[inputs.species])
        state, moments = self.layers[0](elements, None, geometry, inputs.near, rules)
        charge = inputs.charge[inputs.owner]
        held = rules.source(self._shares(state, charge, inputs) * charge)
        state = state + held[:, None] * self.charge_embedding
        for layer in self.layers[1:]:
            state, moments = layer(state, moments, geometry, inputs.near, rules)

        last = rules.silu(rules.linear(state, self.head))
        learned = rules.linear(last, self.energy_head[:, 0]) + self.energy_per_charge * held
        local = (state * self.charge_head[:, 0]).sum(1) + held
        analytic = self._core(distances, inputs, rules) + self._long_range(local, inputs, rules)
        analytic = analytic + 0.5 * pair_terms.coulomb_shift(self.shape) * (
            held * charge - local**2
        )
        # The energy never sees this correction, so it cannot couple distant fragments.
        found, sizes = (inputs.total(x.double()) for x in (local, torch.ones_like(local)))
        charges = local + ((inputs.charge - found) / sizes).to(dtype)[inputs.owner]
        return Outputs(learned, analytic, charges, state, last, (elements, held), distances)

    def _shares(self, state: Tensor, charge: Tensor, inputs: Inputs) -> Tensor:
        """Each atom's share of its structure's total charge, by a softmax over learned bids."""
        bids = (state * (self.bid[:, 0] + torch.sign(charge)[:, None] * self.bid[:, 1])).sum(1)
        weights = torch.exp(SHARE_RANGE * torch.tanh(bids / SHARE_RANGE)).double()
        # In float64, the order in which threads add to a total is lost in the rounding to float32.
        return (weights / inputs.total(weights).index_select(0, inputs.owner)).to(state.dtype)

    def _core(self, distances: Tensor, inputs: Inputs, rules: Plain) -> Tensor:
        radius, nucleus = self.core_radius[inputs.species], self.core_charge[inputs.species]
        reach = radius[:, None] + inputs.near.gather(radius)
        strength = nucleus[:, None] * inputs.near.gather(nucleus)
        return 0.5 * rules.edge(
            pair_terms.core_energy(distances, reach, strength), inputs.near
        ).sum(1)

    def _long_range(self, charges: Tensor, inputs: Inputs, rules: Plain) -> Tensor:
        far, positions = inputs.far, inputs.positions
        squared = _squared(far.vectors(positions, rules.partner(positions), charges.dtype))
        energies = torch.zeros_like(charges)
        terms = (
            (charges, pair_terms.coulomb_kernel),
            (self.dispersion[inputs.species], pair_terms.dispersion_kernel),
        )
        for strength, kernel in terms:
            coupling = rules.edge(kernel(squared, self.shape), far)
            field = (coupling * far.gather(rules.partner(strength))).sum(1)
            energies = energies + 0.5 * strength * field
        return rules.both_sides(energies)


def _squared(vectors: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    x, y, z = vectors
    return x * x + y * y + z * z
