"""From labelled structures to the gradient of the loss, compiled where that can be done."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nnpot.models.base import EnergyNetwork
from nnpot.models.config import Architecture
from nnpot.runtime.engine import Traced
from nnpot.runtime.neighbours import make_inputs
from nnpot.runtime.programs import Program, Runner
from nnpot.runtime.search import batch_pairs
from nnpot.training.dataset import Dataset
from nnpot.training.loss import energy_gradient, loss_gradient, strained_gradient
from nnpot.training.order import partners


def loss_of(data: Dataset) -> Traced:
    """The cheapest loss that uses all of these labels."""
    if data.has("stress"):
        return strained_gradient
    return loss_gradient if data.has("forces") else energy_gradient


def prepare(shape: Architecture, device: torch.device) -> None:
    """Start compiling the training step in the background, while labels are made."""
    program = Program.of(loss_gradient, shape, torch.float32, device, labelled=True)
    if program.load() is None:
        program.request()


def gradient_function(network: EnergyNetwork, loss: Traced, *, compiled: bool) -> Runner:
    """`loss` for this network. It waits for the compiler."""
    like = network.energy_per_charge
    program = Program.of(loss, network.shape, like.dtype, like.device, labelled=True)
    runner = program.build() if compiled and network.shape.is_smooth else None
    return runner or (lambda tensors: loss(network, *tensors))


def tensors_of(network: EnergyNetwork, data: Dataset, groups: Sequence[np.ndarray]) -> list[Tensor]:
    """The inputs and labels of these passes as one call. Partners stay within their own pass."""
    part, like = data.select(np.concatenate(groups)), network.energy_per_charge
    batch, starts = part.batch, np.cumsum([0, *map(len, groups[:-1])])
    pairs = batch_pairs(batch, batch.positions, network.shape.long_cutoff)
    inputs = make_inputs(network.shape, batch, pairs, dtype=like.dtype, device=like.device)
    volumes = np.abs(np.linalg.det(batch.cells))[:, None, None]
    virial = volumes * part.columns.get("stress", np.full((1, 3, 3), np.nan))
    labels = (part.labels.energy, part.labels.forces, part.labels.charges, virial)
    targets = map(partial(torch.tensor, dtype=like.dtype, device=like.device), labels)
    partner = partners(part)
    partner[starts] = starts
    return [*inputs.flatten(), *targets, torch.tensor(partner, device=like.device)]
