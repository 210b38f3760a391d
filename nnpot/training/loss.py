"""The training loss and its gradient, as one function of plain tensors."""

from __future__ import annotations

import torch
from torch import Tensor

from nnpot.models.inputs import N_INPUTS, Inputs
from nnpot.models.network import Network
from nnpot.runtime.forces import call_with

N_TARGETS = 5


def loss_gradient(network: Network, *tensors: Tensor) -> list[Tensor]:
    """The summed loss, then its gradient for each parameter.

    `tensors` are the flattened inputs, the target energies, forces and charges, each
    structure's partner, the emphasis beside forces on energies, on their differences from the
    partner's and on charges [3], and the weights.
    """
    inputs = Inputs.unflatten(tensors)
    energy, forces, charges, partner, emphasis = tensors[N_INPUTS : N_INPUTS + N_TARGETS]
    weights = tensors[N_INPUTS + N_TARGETS :]
    n_parameters = len(list(network.parameters()))
    with torch.enable_grad():
        parameters = [weight.detach().requires_grad_() for weight in weights[:n_parameters]]
        inputs = inputs._replace(positions=inputs.positions.detach().requires_grad_())
        outputs = call_with(network, (*parameters, *weights[n_parameters:]), inputs)
        energies = outputs.learned + outputs.analytic
        (slope,) = torch.autograd.grad(energies.sum(), inputs.positions, create_graph=True)
        error = inputs.total(energies) - energy
        loss = (
            _rounded_norm(((slope.to(forces.dtype) + forces) ** 2).sum(1), 0.02)
            + emphasis[0] * _rounded_norm(error**2, 0.02)
            + emphasis[1] * _rounded_norm((error - error[partner]) ** 2, 0.015)
            + emphasis[2] * _rounded_norm((outputs.charges - charges) ** 2, 0.01)
        )
        return [loss.detach(), *torch.autograd.grad(loss, parameters)]


def _rounded_norm(squares: Tensor, width: float) -> Tensor:
    """Summed absolute errors, which a teacher's outliers cannot dominate, made smooth at zero."""
    return (torch.sqrt(squares + width**2) - width).sum()
