"""The training loop."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nnpot.errors import InputError
from nnpot.files import replacing
from nnpot.models.config import Architecture
from nnpot.models.network import Network
from nnpot.runtime.forces import weights_of
from nnpot.runtime.neighbours import make_inputs
from nnpot.runtime.programs import Program, Runner
from nnpot.runtime.search import batch_pairs
from nnpot.training.dataset import Dataset
from nnpot.training.loss import loss_gradient
from nnpot.training.order import partners, passes
from nnpot.training.soap import Soap
from nnpot.training.team import Team

WARM_UP = 0.02
CHECKPOINT_FORMAT = 1
CHECKPOINT_EVERY = 120.0
"""Seconds."""
FOLLOW_EVERY = 50
"""Steps. Processes on unlike hardware round differently, so their weights would drift apart."""
ONE_CALL_ON = ("cuda",)
"""Devices that a pass is too small to fill, and where a thread's time misses the work."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How long and how fast to train.

    Attributes
    ----------
    minutes
        Processor time, or wall time on a GPU. The learning rate falls linearly to zero over it.
    steps
        If given, it replaces `minutes`, and the run is reproducible.
    passes
        Groups of `order.ATOMS_PER_PASS` atoms whose gradients are summed for one step. Several
        processes round it up to a multiple of their number.
    energy_weight
        An error of 1 eV in a structure's energy counts as much as this many of 1 eV/Å in an atom's
        force. It rises linearly from the first value to the second.
    difference_weight
        The same for the energy difference of two conformers or isomers.
    charge_weight
        The same for an error of 1 e in an atom's charge, if the labels have charges.
    chances
        By `Dataset.kind`, the share of its structures that each epoch sees, if not all.
    """

    minutes: float = 10.0
    steps: int | None = None
    learning_rate: float = 4e-3
    weight_decay: float = 0.01
    passes: int = 2
    energy_weight: tuple[float, float] = (1.0, 5.0)
    difference_weight: tuple[float, float] = (0.0, 0.0)
    charge_weight: float = 2.0
    chances: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0
    compiled: bool = True


@dataclass
class Standing:
    """Where a run stands. `loss` is a running mean per atom."""

    step: int = 0
    seconds: float = 0.0
    structures: int = 0
    loss: float = 0.0
    fraction: float = 0.0


def train(
    network: Network,
    data: Dataset,
    schedule: Schedule,
    *,
    until: float = 1.0,
    checkpoint: Path | None = None,
    on_step: Callable[[Standing], None] | None = None,
    team: Team | None = None,
) -> Standing:
    """Train `network` in place, on energies from which the element references are subtracted.

    It stops at the fraction `until` of the schedule. If `checkpoint` exists, it goes on from that.
    Each process of a `team` brings the same data, and the first its weights and the checkpoint.
    """
    team, parameters = team or Team(), list(network.parameters())
    weights = [weight.detach() for weight in weights_of(network).values()]
    optimiser = Soap(parameters, lr=schedule.learning_rate, weight_decay=schedule.weight_decay)
    progress = Standing()
    team.follow(weights)
    if (saved := team.lead(partial(_read, checkpoint))) is not None:
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        progress = Standing(**saved["progress"])

    gradient_of = _gradient_function(network, compiled=schedule.compiled)
    paired = any(schedule.difference_weight)
    order = passes(data, schedule.seed, paired=paired, chances=schedule.chances)
    n_passes = -(-schedule.passes // team.size) * team.size
    order = islice(order, progress.step * n_passes, None)
    one_call = weights[0].device.type in ONE_CALL_ON
    clock = time.perf_counter if one_call else time.thread_time
    charge_weight = schedule.charge_weight if np.isfinite(data.labels.charges).all() else 0.0
    saved_at = progress.seconds
    while progress.fraction < until:
        started, groups = clock(), list(islice(order, n_passes))
        own = groups[team.rank :: team.size]
        ramps = (schedule.energy_weight, schedule.difference_weight)
        on_energies = [np.interp(progress.fraction, (0, 1), ramp) for ramp in ramps]
        emphasis = weights[0].new_tensor([*on_energies, charge_weight])
        results = [
            gradient_of([*_joined(network, data, call), emphasis, *weights])
            for call in ([own] if one_call else [[group] for group in own])
        ]
        sums = [sum(terms[1:], terms[0]) for terms in zip(*results, strict=True)]
        loss, *gradients = team.total(sums)
        n_atoms = sum(int(data.batch.sizes[group].sum()) for group in groups)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient / n_atoms
        # Unit norm at most, so that a rare, violent structure cannot throw the weights.
        if torch.isfinite(torch.nn.utils.clip_grad_norm_(parameters, 1.0)):
            rate = min((progress.fraction + 1e-4) / WARM_UP, 1 - progress.fraction)
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * rate
            optimiser.step()
            progress.loss += (float(loss) / n_atoms - progress.loss) / min(progress.step + 1, 300)

        progress.step += 1
        if progress.step % FOLLOW_EVERY == 0:
            team.follow(weights)
        progress.structures += sum(map(len, groups))
        progress.seconds += team.largest(clock() - started)
        progress.fraction = progress.seconds / (60 * schedule.minutes)
        if schedule.steps is not None:
            progress.fraction = progress.step / schedule.steps
        due = progress.seconds - saved_at > CHECKPOINT_EVERY or progress.fraction >= until
        if checkpoint is not None and due and team.rank == 0:
            saved_at = progress.seconds
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
            with replacing(checkpoint) as partial_path:
                torch.save(
                    {**state, "progress": vars(progress), "format": CHECKPOINT_FORMAT}, partial_path
                )
        if on_step is not None:
            on_step(progress)
    optimiser.zero_grad()
    return progress


def _read(checkpoint: Path | None) -> dict[str, Any] | None:
    if checkpoint is None or not checkpoint.exists():
        return None
    saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
    if saved["format"] > CHECKPOINT_FORMAT:
        raise InputError(f"{checkpoint} was written by a newer nnpot. Upgrade to resume it.")
    return saved


def prepare(shape: Architecture, device: torch.device) -> None:
    """Start compiling the training step in the background, while labels are made."""
    program = _program(shape, torch.float32, device)
    if program.load() is None:
        program.request()


def _program(shape: Architecture, dtype: torch.dtype, device: torch.device) -> Program:
    return Program.of(loss_gradient, shape, dtype, device, labelled=True)


def _gradient_function(network: Network, *, compiled: bool) -> Runner:
    program = _program(network.shape, network.embedding.dtype, network.embedding.device)
    runner = program.build() if compiled else None
    return runner or (lambda tensors: loss_gradient(network, *tensors))


def _joined(network: Network, data: Dataset, groups: Sequence[np.ndarray]) -> list[Tensor]:
    """The tensors of these passes as one call. Partners stay within their own pass."""
    starts = np.cumsum([0, *map(len, groups[:-1])])
    return _tensors(network, data.select(np.concatenate(groups)), starts)


def _tensors(network: Network, part: Dataset, unpaired: np.ndarray | None = None) -> list[Tensor]:
    dtype, device = network.embedding.dtype, network.embedding.device
    pairs = batch_pairs(part.batch, part.batch.positions, network.shape.long_cutoff)
    inputs = make_inputs(network.shape, part.batch, pairs, dtype=dtype, device=device)
    labels = (part.labels.energy, part.labels.forces, np.nan_to_num(part.labels.charges))
    targets = map(partial(torch.tensor, dtype=dtype, device=device), labels)
    partner = partners(part)
    if unpaired is not None:
        partner[unpaired] = unpaired
    return [*inputs.flatten(), *targets, torch.tensor(partner, device=device)]
