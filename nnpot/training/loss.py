"""The training loss and its gradient, as functions of plain tensors.

Each takes the flattened inputs, the fields of `Targets` and the weights. Each returns the summed
loss, then its gradient for each parameter.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nnpot.models.base import EnergyNetwork
from nnpot.models.inputs import N_INPUTS, Inputs
from nnpot.runtime.forces import atomic_virials, call_with, strainable


class Targets(NamedTuple):
    """The labels, in eV, Å and e. Forces, charges and virials are NaN where there are none.

    Attributes
    ----------
    virial : [structures, 3, 3]
        The energy's derivative by strain.
    partner : [structures]
        The structure with whose energy each one's is compared.
    emphasis : [5]
        Beside forces: on energies, their differences, charges and virials. Then a factor on the
        errors below which the loss is quadratic.
    """

    energy: Tensor
    forces: Tensor
    charges: Tensor
    virial: Tensor
    partner: Tensor
    emphasis: Tensor


def energy_gradient(network: EnergyNetwork, *tensors: Tensor) -> list[Tensor]:
    """For labels without forces, which saves the second derivative."""
    return _gradient(network, tensors, n_slopes=0)


def loss_gradient(network: EnergyNetwork, *tensors: Tensor) -> list[Tensor]:
    """For energies, forces and charges."""
    return _gradient(network, tensors, n_slopes=1)


def strained_gradient(network: EnergyNetwork, *tensors: Tensor) -> list[Tensor]:
    """For those and virials."""
    return _gradient(network, tensors, n_slopes=3)


@torch.enable_grad()
def _gradient(network: EnergyNetwork, tensors: Sequence[Tensor], n_slopes: int) -> list[Tensor]:
    """`n_slopes` is by how many of the tensors of `strainable` the energy is differentiated."""
    first_weight, n_parameters = N_INPUTS + len(Targets._fields), len(list(network.parameters()))
    inputs, targets = Inputs.unflatten(tensors), Targets(*tensors[N_INPUTS:first_weight])
    on_energy, on_difference, on_charge, on_virial, rounding = targets.emphasis.unbind()
    weights = tensors[first_weight:]
    parameters = [weight.detach().requires_grad_() for weight in weights[:n_parameters]]
    if n_slopes:
        inputs, leaves = strainable(inputs)
    outputs = call_with(network, (*parameters, *weights[n_parameters:]), inputs)
    energies = outputs.learned + outputs.analytic
    error = inputs.total(energies) - targets.energy
    terms: list[tuple[Tensor | float, Tensor, float]] = [
        (on_energy, error[:, None], 0.02),
        (on_difference, (error - error[targets.partner])[:, None], 0.015),
        (on_charge, _error(outputs.charges, targets.charges)[:, None], 0.01),
    ]
    if n_slopes:
        slopes = torch.autograd.grad(
            energies.sum(), leaves[:n_slopes], create_graph=True, materialize_grads=True
        )
        terms.append((1.0, _error(-slopes[0], targets.forces), 0.02))
    if n_slopes > 1:
        virial = inputs.total(atomic_virials(leaves, slopes))
        terms.append((on_virial, _error(virial, targets.virial).flatten(1), 0.02))
    loss = torch.stack([w * _rounded_norm(e, rounding * width) for w, e, width in terms]).sum()
    return [loss.detach(), *torch.autograd.grad(loss, parameters, materialize_grads=True)]


def _error(values: Tensor, labels: Tensor) -> Tensor:
    return torch.where(labels.isnan(), 0.0, values.to(labels.dtype) - labels)


def _rounded_norm(errors: Tensor, width: Tensor) -> Tensor:
    """Summed lengths of the rows, which outliers cannot dominate, made smooth at zero."""
    return (torch.sqrt((errors**2).sum(1) + width**2) - width).sum()
