"""Energies, forces and the virial from the network, as one function of plain tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nnpot.models.inputs import N_INPUTS, Inputs
from nnpot.models.network import PLAIN, Network, Outputs
from nnpot.models.rules import ForcesOnly, Plain


class Evaluation(NamedTuple):
    """Per-atom results.

    Attributes
    ----------
    energies : [atoms], eV
        Without element references.
    forces : [atoms, 3], eV/Å, float64
    charges : [atoms], e
    last : [atoms, head]
        What the committee of last layers reads.
    features : [atoms, features]
    """

    energies: Tensor
    forces: Tensor
    charges: Tensor
    last: Tensor
    features: Tensor


def weights_of(network: Network) -> dict[str, Tensor]:
    """Parameters, then buffers: the order in which compiled functions take them."""
    return dict((*network.named_parameters(), *network.named_buffers()))


def call_with(
    network: Network, weights: Sequence[Tensor], inputs: Inputs, rules: Plain = PLAIN
) -> Outputs:
    """Run `network` on other weights, so that one compiled graph serves all of its shape."""
    named = dict(zip(weights_of(network), weights, strict=True))
    return torch.func.functional_call(network, named, (inputs, rules))


def evaluate(network: Network, *tensors: Tensor) -> Evaluation:
    """`tensors` are the flattened inputs, then the weights."""
    inputs, weights = Inputs.unflatten(tensors), tensors[N_INPUTS:]
    with torch.enable_grad():
        inputs = inputs._replace(positions=inputs.positions.detach().requires_grad_())
        outputs = call_with(network, weights, inputs, ForcesOnly())
        (slope,) = torch.autograd.grad((outputs.learned + outputs.analytic).sum(), inputs.positions)
    return _evaluation(outputs, slope)


def evaluate_strained(network: Network, *tensors: Tensor) -> tuple[Tensor, ...]:
    """The fields of `evaluate`, then the whole batch's derivative by strain, [3, 3] in eV."""
    inputs, weights = Inputs.unflatten(tensors), tensors[N_INPUTS:]
    with torch.enable_grad():
        leaves = (inputs.positions, inputs.near.offsets, inputs.far.offsets)
        positions, near, far = (leaf.detach().requires_grad_() for leaf in leaves)
        inputs = inputs._replace(
            positions=positions,
            near=inputs.near._replace(offsets=near),
            far=inputs.far._replace(offsets=far),
        )
        outputs = call_with(network, weights, inputs)
        energy = (outputs.learned + outputs.analytic).sum()
        slope, by_near, by_far = torch.autograd.grad(energy, (positions, near, far))
    # A strain stretches the positions and the lattice offsets alike.
    virial = leaves[0].T @ slope
    for offsets, by_offsets in zip(leaves[1:], (by_near, by_far), strict=True):
        virial = virial + offsets.flatten(1) @ by_offsets.flatten(1).T
    return *_evaluation(outputs, slope), virial


def _evaluation(outputs: Outputs, slope: Tensor) -> Evaluation:
    energies = outputs.learned + outputs.analytic
    results = (energies, -slope, outputs.charges, outputs.last, outputs.features)
    return Evaluation(*(result.detach() for result in results))
