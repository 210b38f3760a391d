"""The training loop."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from nnpot.errors import InputError
from nnpot.files import replacing
from nnpot.models.base import EnergyNetwork
from nnpot.runtime.forces import weights_of
from nnpot.training.dataset import Dataset
from nnpot.training.order import passes
from nnpot.training.soap import Soap
from nnpot.training.step import gradient_function, loss_of, tensors_of
from nnpot.training.team import Team

WARM_UP = 0.02
CHECKPOINT_FORMAT = 1
CHECKPOINT_EVERY = 30.0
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
    charge_weight, stress_weight
        The same for an error of 1 e in an atom's charge, and of 1 eV in a cell's virial.
    rounding
        A factor on the errors, 0.02 eV or eV/Å, below which the loss is quadratic and not linear.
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
    stress_weight: float = 1.0
    rounding: float = 1.0
    chances: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0
    compiled: bool = True

    def emphasis(self, fraction: float) -> list[float]:
        """See `nnpot.training.loss.Targets`."""
        ramps = (self.energy_weight, self.difference_weight)
        on_energies = (float(np.interp(fraction, (0, 1), ramp)) for ramp in ramps)
        return [*on_energies, self.charge_weight, self.stress_weight, self.rounding]


@dataclass
class Standing:
    """Where a run stands. `loss` is a running mean per atom."""

    step: int = 0
    seconds: float = 0.0
    structures: int = 0
    loss: float = 0.0
    fraction: float = 0.0


class Watcher(Protocol):
    """Follows a run, and may end it. Its `state`, of tensors and numbers, is in the checkpoint."""

    state: dict[str, Any]

    def cooling(self, fraction: float) -> float:
        """A factor on the learning rate at this point of the schedule. At zero the run ends."""
        ...

    def __call__(self, standing: Standing) -> None: ...


def train(
    network: EnergyNetwork,
    data: Dataset,
    schedule: Schedule,
    *,
    until: float = 1.0,
    checkpoint: Path | None = None,
    on_step: Callable[[Standing], None] | None = None,
    watcher: Watcher | None = None,
    team: Team | None = None,
) -> Standing:
    """Train `network` in place, on energies from which the element references are subtracted.

    It stops at the fraction `until` of the schedule. If `checkpoint` exists, it goes on from that.
    Each process of a `team` brings the same data, and the first its weights and the checkpoint.
    """
    team, parameters = team or Team(), list(network.parameters())
    weights = [weight.detach() for weight in weights_of(network).values()]
    # A Coulomb network's first matrix is too large for SOAP.
    kind = Soap if network.shape.is_smooth else partial(torch.optim.AdamW, fused=True)
    optimiser = kind(parameters, lr=schedule.learning_rate, weight_decay=schedule.weight_decay)
    progress = Standing()
    team.follow(weights)
    if (saved := team.lead(partial(_read, checkpoint))) is not None:
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        progress = Standing(**saved["progress"])
        if watcher is not None:
            watcher.state |= saved["watcher"]

    gradient_of = gradient_function(network.train(), loss_of(data), compiled=schedule.compiled)
    paired = any(schedule.difference_weight)
    order = passes(data, schedule.seed, paired=paired, chances=schedule.chances)
    n_passes = -(-schedule.passes // team.size) * team.size
    order = islice(order, progress.step * n_passes, None)
    on_gpu = weights[0].device.type in ONE_CALL_ON
    one_call = on_gpu or not network.shape.is_smooth
    clock = time.perf_counter if on_gpu else time.thread_time
    saved_at = progress.seconds

    def cooling() -> float:
        return 1.0 if watcher is None else watcher.cooling(progress.fraction)

    def is_over() -> bool:
        return progress.fraction >= until or cooling() <= 0

    while not is_over():
        started, groups = clock(), list(islice(order, n_passes))
        own = groups[team.rank :: team.size]
        emphasis = weights[0].new_tensor(schedule.emphasis(progress.fraction))
        results = [
            gradient_of([*tensors_of(network, data, call), emphasis, *weights])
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
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * rate * cooling()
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
        if watcher is not None:
            watcher(progress)
        due = progress.seconds - saved_at > CHECKPOINT_EVERY or is_over()
        if checkpoint is not None and due and team.rank == 0:
            saved_at = progress.seconds
            state = {
                "format": CHECKPOINT_FORMAT,
                "network": network.state_dict(),
                "optimiser": optimiser.state_dict(),
                "progress": vars(progress),
                "watcher": {} if watcher is None else watcher.state,
            }
            with replacing(checkpoint) as partial_path:
                torch.save(state, partial_path)
        if on_step is not None:
            on_step(progress)
    optimiser.zero_grad()
    network.eval()
    return progress


def _read(checkpoint: Path | None) -> dict[str, Any] | None:
    if checkpoint is None or not checkpoint.exists():
        return None
    saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
    if saved["format"] > CHECKPOINT_FORMAT:
        raise InputError(f"{checkpoint} was written by a newer nnpot. Upgrade to resume it.")
    return saved
