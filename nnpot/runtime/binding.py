"""The energy surface of one batch: neighbour tables, the network, and the checks of its results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from nnpot.chemistry.pairs import check_positions
from nnpot.errors import SimulationError
from nnpot.runtime.batch import Batch, Response
from nnpot.runtime.checks import CLOSEST, check_batch, check_contacts
from nnpot.runtime.devices import Threads, full_precision
from nnpot.runtime.forces import Unpacked, evaluate, evaluate_strained, unpack
from nnpot.runtime.heap import LargeArrays
from nnpot.runtime.kept import TUNING, Molecules, Searched, are_small
from nnpot.runtime.replay import Replay
from nnpot.runtime.search import batch_pairs

if TYPE_CHECKING:
    from nnpot.runtime.engine import Engine, Function

LARGE = 500
"""Atoms in a block, above which its arrays outgrow what the system's allocator would keep."""
CALLS_BEFORE_RECORDING = 3
"""With the same shapes, before a GPU's calls become a CUDA graph."""
Parts = tuple[np.ndarray, Sequence[np.ndarray]]
"""`Evaluation.packed`, and its other fields if they were asked for."""


@dataclass(frozen=True, eq=False)
class Result(Response):
    """Energies are without element references. See `nnpot.runtime.forces` for the fields.

    Attributes
    ----------
    pooled : [head]
        The sum of `last` over the batch.
    last, features
        They have no rows unless they were asked for.
    """

    energies: np.ndarray
    pooled: np.ndarray
    virial: np.ndarray | None
    last: np.ndarray
    features: np.ndarray


_NOTHING = (np.zeros((0, 0)),) * 2


class Binding:
    """It keeps neighbour tables between calls. If `strict`, overlapping atoms are refused."""

    def __init__(self, engine: Engine, batch: Batch, strict: bool) -> None:
        check_batch(engine.model, batch)
        self.batch, self._strict, self._head = batch, strict, engine.network.shape.head
        self._has_charges = engine.model.has_charges
        alone = ~are_small(batch)
        run = batch.starts // TUNING[engine.device.type].atoms_per_block
        cuts = np.flatnonzero((np.diff(run) > 0) | alone[1:] | alone[:-1]) + 1
        parts = map(batch.select, np.split(np.arange(len(batch)), cuts)) if len(cuts) else [batch]
        # Each graph keeps its own memory, and a block of a longer batch hides its launches anyway.
        self._blocks = [_Block(engine, part, is_alone=not len(cuts)) for part in parts]
        self._cuts = batch.starts[cuts]

    @property
    def replays(self) -> int:
        """How many calls have been replays of a CUDA graph."""
        return sum(block.replays for block in self._blocks)

    def __call__(
        self,
        positions: np.ndarray,
        *,
        cell: np.ndarray | None = None,
        virial: bool = False,
        hidden: bool = False,
    ) -> Result:
        """`cell` stands in for that of a single structure. `hidden` asks for the layers."""
        positions = np.array(positions, dtype=np.float64, order="C")
        if len(self._blocks) == 1:
            packed, layers = self._blocks[0](positions, cell, virial, hidden)
            found = unpack(packed, len(positions))
        else:
            found, layers = self._joined(positions, virial, hidden)
        energy = self.batch.total(found.energies)
        is_finite = math.isfinite(found.forces.sum() + energy.sum())
        if not is_finite or (self._strict and found.closest.min() < CLOSEST):
            self._refuse(
                self.batch.moved(positions, None if cell is None else cell[None]), is_finite
            )
        pooled, strain = found.totals[: self._head], found.totals[self._head :]
        charges = found.charges if self._has_charges else np.full(len(positions), np.nan)
        return Result(
            *(energy, found.forces, charges, found.energies, pooled),
            strain[:9].reshape(3, 3) if virial else None,
            *(layers or _NOTHING),
        )

    def _joined(
        self, positions: np.ndarray, virial: bool, hidden: bool
    ) -> tuple[Unpacked, Sequence[np.ndarray]]:
        rows = []
        for block, piece in zip(self._blocks, np.split(positions, self._cuts), strict=True):
            packed, layers = block(piece, None, virial, hidden)
            *per_atom, totals = unpack(packed, len(piece))
            rows.append((totals[None], *per_atom, *layers))
        totals, forces, energies, charges, closest, *layers = map(
            np.concatenate, zip(*rows, strict=True)
        )
        return Unpacked(forces, energies, charges, closest, totals.sum(0)), layers

    def _refuse(self, batch: Batch, is_finite: bool) -> None:
        check_positions(batch.positions)
        if self._strict:
            check_contacts(batch, batch_pairs(batch, batch.positions, 2 * CLOSEST))
        if not is_finite:
            raise SimulationError(
                "The model gave an energy or force that is not a number. "
                "Look for overlapping atoms, or for a model whose training diverged."
            )


class _Block:
    """Structures that go through the network together."""

    def __init__(self, engine: Engine, batch: Batch, *, is_alone: bool) -> None:
        kind = Molecules if are_small(batch)[0] else Searched
        self._engine, self._is_alone, self._cell = engine, is_alone, batch.cells[0]
        self._kept = kind(engine.network.shape, batch, engine.dtype, engine.device)
        self._threads = None if TUNING[engine.device.type].records else Threads(len(batch.numbers))
        self._heap = LargeArrays() if self._threads and len(batch.numbers) > LARGE else None
        self._replay: Replay | None = None
        self._recorded: tuple[object, ...] = ()
        self._repeats = self.replays = 0

    def __call__(
        self, positions: np.ndarray, cell: np.ndarray | None, virial: bool, hidden: bool
    ) -> Parts:
        cell = self._cell if cell is None else cell
        # The virial slows the evaluation, so that is a program of its own.
        plain = evaluate_strained if virial else evaluate
        function = self._engine.function(plain)
        if self._threads is None:
            with full_precision():
                packed, layers = self._on_gpu(function, positions, cell)
        else:
            with self._threads as threads:
                self._kept.update(positions, cell)
                if threads.used > 1 and function.runner is not None:
                    shared = self._engine.function(plain, threaded=True)
                    shared.poll()
                    function = function if shared.runner is None else shared
                threads.start_clock()
                first, *layers = function(self._kept.inputs(torch.from_numpy(positions))[0])
            packed = first.numpy()
        return packed, [layer.numpy(force=True) for layer in layers] if hidden else ()

    def _on_gpu(
        self, function: Function, positions: np.ndarray, cell: np.ndarray
    ) -> tuple[np.ndarray, Sequence[Tensor]]:
        kept = self._kept
        kept.update(positions, cell)
        function.poll()
        if (state := (function, function.runner, kept.version)) != self._recorded:
            self._replay, self._recorded, self._repeats = None, state, 0
        self._repeats += 1

        def step(positions: Tensor) -> Sequence[Tensor]:
            inputs, fits = kept.inputs(positions, may_grow=False)
            packed, *layers = function.run(inputs)
            return packed if fits is None else torch.where(fits, packed, torch.nan), *layers

        if self._replay is None and self._is_alone and self._repeats > CALLS_BEFORE_RECORDING:
            self._replay = Replay(step, positions, self._engine.device)
        if self._replay is not None:
            packed, layers = self._replay(positions)
            # After an overflow all is NaN, and the call below makes room.
            if not math.isnan(packed[0]):
                self.replays += 1
                return packed, layers
        on_device = torch.from_numpy(positions).to(self._engine.device)
        first, *layers = function.run(kept.inputs(on_device)[0])
        return first.numpy(force=True), layers
