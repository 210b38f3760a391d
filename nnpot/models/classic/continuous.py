"""The two networks that pass messages of distances: the deep tensor neural network, and SchNet."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from nnpot.models.base import PLAIN, Outputs
from nnpot.models.classic.base import Classic, affine
from nnpot.models.config import Architecture
from nnpot.models.geometry import bell
from nnpot.models.inputs import Inputs, Table
from nnpot.models.rules import Plain


class _Continuous(Classic):
    """Embeddings of `features`, `radial` Gaussians up to `cutoff`, and a `head` of atomic energies.

    Unlike in the papers, messages fade out at the cutoff, so that dynamics conserves energy.
    """

    def __init__(self, shape: Architecture, *, seed: int = 0) -> None:
        super().__init__(shape, seed=seed)
        n_elements = len(shape.elements)
        self.embedding = self.matrix(n_elements, shape.features, n_elements**0.5)
        self.head = self.biased(shape.features, shape.head)
        self.energy_head = self.biased(shape.head, 1, 0.1)

    def forward(self, inputs: Inputs, rules: Plain = PLAIN) -> Outputs:
        shape, near = self.shape, inputs.near
        x, y, z = near.vectors(inputs.positions, inputs.positions, self.embedding.dtype)
        distances = torch.sqrt(x * x + y * y + z * z)
        scaled = torch.clamp(distances / shape.cutoff, max=1.0)[..., None]
        centres = torch.arange(shape.radial, dtype=x.dtype, device=x.device)
        expanded = bell(0.5, scaled * (shape.radial - 1) - centres)
        envelope = rules.edge(0.5 + 0.5 * torch.cos(math.pi * scaled), near)

        source = rules.source(nn.functional.pad(self.embedding, (0, 1), value=1.0)[inputs.species])
        state, one = source.split([shape.features, 1], dim=1)
        state = self.interact(state, one, expanded, envelope, near, rules)
        last = rules.activation(self.activation, affine(state, one, self.head, rules))
        learned = affine(last, one, self.energy_head, rules)[:, 0]
        return self.outputs(
            inputs, rules, learned=learned, source=source, layers=(state, last), distances=distances
        )

    def activation(self, x: Tensor) -> Tensor:
        """The family's nonlinearity."""
        raise NotImplementedError

    def interact(
        self, state: Tensor, one: Tensor, pairs: Tensor, envelope: Tensor, near: Table, rules: Plain
    ) -> Tensor:
        """The states [atoms, features] after all `layers`, given `pairs` [atoms, width, radial]."""
        raise NotImplementedError


class DTNN(_Continuous):
    """Schütt et al., Nat. Commun. 8, 13890 (2017). All passes share a tensor of rank `hidden`."""

    def __init__(self, shape: Architecture, *, seed: int = 0) -> None:
        super().__init__(shape, seed=seed)
        self.atom_factors = self.biased(shape.features, shape.hidden)
        self.distance_factors = self.biased(shape.radial, shape.hidden, 2.0)
        self.from_factors = self.matrix(shape.hidden, shape.features, 0.5)

    def activation(self, x: Tensor) -> Tensor:
        return torch.tanh(x)

    def interact(
        self, state: Tensor, one: Tensor, pairs: Tensor, envelope: Tensor, near: Table, rules: Plain
    ) -> Tensor:
        by_distance = _dense(pairs, self.distance_factors)
        for _ in range(self.shape.layers):
            sent = rules.message(affine(state, one, self.atom_factors, rules))
            messages = rules.linear(near.gather(sent) * by_distance, self.from_factors)
            state = state + (rules.activation(torch.tanh, messages) * envelope).sum(1)
        return state


class SchNet(_Continuous):
    """Schütt et al., J. Chem. Phys. 148, 241722 (2018), with `hidden` filters in each layer."""

    def __init__(self, shape: Architecture, *, seed: int = 0) -> None:
        super().__init__(shape, seed=seed)
        self.layers = nn.ModuleList(self._layer() for _ in range(shape.layers))

    def _layer(self) -> nn.Module:
        shape, layer = self.shape, nn.Module()
        layer.filter_in = self.biased(shape.radial, shape.hidden, 2.0)
        layer.filter_out = self.biased(shape.hidden, shape.hidden, 2.0)
        layer.send = self.biased(shape.features, shape.hidden)
        layer.receive = self.biased(shape.hidden, shape.features)
        layer.update = self.biased(shape.features, shape.features)
        return layer

    def activation(self, x: Tensor) -> Tensor:
        return nn.functional.softplus(x) - math.log(2.0)

    def interact(
        self, state: Tensor, one: Tensor, pairs: Tensor, envelope: Tensor, near: Table, rules: Plain
    ) -> Tensor:
        for layer in self.layers:
            filter_in, filter_out, send, receive, update = layer.parameters()
            filters = _dense(self.activation(_dense(pairs, filter_in)), filter_out) * envelope
            sent = rules.message(affine(state, one, send, rules))
            arrived = near.convolve(filters, sent[:, None])[:, 0]
            received = rules.activation(self.activation, affine(arrived, one, receive, rules))
            state = state + affine(received, one, update, rules)
        return state


def _dense(x: Tensor, weights: Tensor) -> Tensor:
    """x W + b of geometry, which carries no relevance."""
    return x @ weights[:-1] + weights[-1]
