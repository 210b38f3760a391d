"""Energies, forces and the virial from the network, as one function of plain tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nnpot.models.base import PLAIN, EnergyNetwork, Outputs
from nnpot.models.inputs import N_INPUTS, Inputs
from nnpot.models.rules import ForcesOnly, Plain


class Evaluation(NamedTuple):
    """What one call gives.

    Attributes
    ----------
    packed : float64
        All that a step of dynamics needs, so that one copy fetches it from a GPU. See `unpack`.
    last : [atoms, head]
        What the committee of last layers reads.
    features : [atoms, features]
    """

    packed: Tensor
    last: Tensor
    features: Tensor


class Unpacked(NamedTuple):
    """The parts of `Evaluation.packed`.

    Attributes
    ----------
    forces : [atoms, 3], eV/Å
    energies : [atoms], eV
        Without element references.
    charges : [atoms], e
    closest : [atoms], Å
        The distance to the nearest neighbour.
    totals
        Sums over all atoms: `last` [head], and from `evaluate_strained` the virial [9] in eV.
    """

    forces: np.ndarray
    energies: np.ndarray
    charges: np.ndarray
    closest: np.ndarray
    totals: np.ndarray


def unpack(packed: np.ndarray, n: int) -> Unpacked:
    """Views of the results for `n` atoms."""
    per_atom = packed[: 6 * n].reshape(6, n)
    return Unpacked(
        per_atom[:3].reshape(n, 3), per_atom[3], per_atom[4], per_atom[5], packed[6 * n :]
    )


def weights_of(network: EnergyNetwork) -> dict[str, Tensor]:
    """Parameters, then buffers: the order in which compiled functions take them."""
    return dict((*network.named_parameters(), *network.named_buffers()))


def call_with(
    network: EnergyNetwork, weights: Sequence[Tensor], inputs: Inputs, rules: Plain = PLAIN
) -> Outputs:
    """Run `network` on other weights, so that one compiled graph serves all of its shape."""
    named = dict(zip(weights_of(network), weights, strict=True))
    return torch.func.functional_call(network, named, (inputs, rules))


def differentiate(network: EnergyNetwork, *tensors: Tensor) -> tuple[Outputs, Tensor]:
    """The outputs and the forces. `tensors` are the flattened inputs, then the weights."""
    inputs, weights = Inputs.unflatten(tensors), tensors[N_INPUTS:]
    with torch.enable_grad():
        inputs = inputs._replace(positions=inputs.positions.detach().requires_grad_())
        outputs = call_with(network, weights, inputs, ForcesOnly())
        (slope,) = torch.autograd.grad((outputs.learned + outputs.analytic).sum(), inputs.positions)
    return outputs, -slope


def evaluate(network: EnergyNetwork, *tensors: Tensor) -> Evaluation:
    """`differentiate`, in the form that an engine runs."""
    return _evaluation(*differentiate(network, *tensors))


def strainable(inputs: Inputs) -> tuple[Inputs, tuple[Tensor, ...]]:
    """Inputs in which all that a strain stretches takes a gradient, and those three tensors."""
    leaves = (inputs.positions, inputs.near.offsets, inputs.far.offsets)
    positions, near, far = (leaf.detach().requires_grad_() for leaf in leaves)
    tables = inputs.near._replace(offsets=near), inputs.far._replace(offsets=far)
    return Inputs(positions, *inputs[1:4], *tables), (positions, near, far)


def atomic_virials(leaves: Sequence[Tensor], slopes: Sequence[Tensor]) -> Tensor:
    """[atoms, 3, 3] eV, from the tensors of `strainable` and the energy's gradients by them."""
    virials = leaves[0].detach()[:, :, None] * slopes[0][:, None]
    for offsets, by_offsets in zip(leaves[1:], slopes[1:], strict=True):
        virials = virials + (offsets.detach()[:, None] * by_offsets).sum(3).permute(2, 0, 1)
    return virials


def evaluate_strained(network: EnergyNetwork, *tensors: Tensor) -> Evaluation:
    """`evaluate`, with the whole batch's derivative by strain."""
    with torch.enable_grad():
        inputs, leaves = strainable(Inputs.unflatten(tensors))
        outputs = call_with(network, tensors[N_INPUTS:], inputs, ForcesOnly())
        energy = (outputs.learned + outputs.analytic).sum()
        slope, by_near, by_far = torch.autograd.grad(energy, leaves, materialize_grads=True)
    # Far slots were counted twice.
    virials = atomic_virials(leaves, (slope, by_near, 0.5 * by_far))
    return _evaluation(outputs, -slope, virials.sum(0).flatten())


@torch.no_grad()
def _evaluation(outputs: Outputs, forces: Tensor, *totals: Tensor) -> Evaluation:
    per_atom = (outputs.learned + outputs.analytic, outputs.charges, outputs.distances.amin(1))
    parts = (forces.flatten(), *per_atom, outputs.last.double().sum(0), *totals)
    packed = torch.cat([part.double() for part in parts])
    return Evaluation(packed, outputs.last.detach(), outputs.features.detach())
