"""Turning a batch into the tensors that a network reads, and keeping them while atoms move."""

from __future__ import annotations

import numpy as np
import torch

from nnpot.chemistry.pairs import Pairs
from nnpot.models.config import Architecture
from nnpot.models.inputs import Inputs, Table
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_contacts
from nnpot.runtime.search import ALL_PAIRS_BELOW, batch_pairs
from nnpot.runtime.tables import pad_pairs

SKIN = 0.5
"""Å. Neighbour lists reach this much farther, and serve until an atom has moved half of it."""
CROWDED, CROWDED_SKIN = 100, 1.0
"""With so many pairs for each atom, a search is dear and gets this wider skin, in Å. The near table
is then cut down to the cutoff in every call, which costs less than its padding would."""


def make_inputs(
    shape: Architecture,
    batch: Batch,
    pairs: Pairs,
    *,
    skin: float = 0.0,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
) -> Inputs:
    """The inputs of `batch`, from its pairs within the long cutoff plus `skin`."""

    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(device)

    n_atoms = len(batch.owner)
    return Inputs(
        positions=tensor(np.ascontiguousarray(batch.positions, dtype=np.float64)),
        species=tensor(shape.species(batch.numbers)),
        owner=tensor(batch.owner),
        charge=tensor(batch.charge).to(dtype),
        near=_table(_within(pairs, shape.cutoff + skin), n_atoms, device),
        far=_table(pairs, n_atoms, device),
    )


class KeptInputs:
    """The inputs of one batch at any positions. If `strict`, overlapping atoms are refused."""

    def __init__(
        self,
        shape: Architecture,
        batch: Batch,
        dtype: torch.dtype,
        device: torch.device,
        strict: bool,
    ) -> None:
        self._shape, self._batch, self._strict = shape, batch, strict
        self._dtype, self._device = dtype, device
        self._listed_at, self._skin = np.full_like(batch.positions, np.nan), 0.0
        self._tensors: list[torch.Tensor] = []
        self._candidates: Pairs | None = None
        self._is_crowded = self._has_every_pair = False

    def __call__(self, positions: np.ndarray) -> list[torch.Tensor]:
        """`Inputs.flatten` for contiguous float64 `positions` [atoms, 3], which it keeps."""
        travel = positions - self._listed_at
        moved = np.vecdot(travel, travel).max() ** 0.5
        if not moved <= self._skin / 2:
            # A skin costs time in every call, and repays it only if the steps are small.
            usual = CROWDED_SKIN if self._is_crowded else SKIN
            self._list(positions, usual if moved < usual else 0.0)
        if self._candidates is not None:
            first, second, offsets, _ = self._candidates
            vectors = positions.take(second, axis=0) - positions.take(first, axis=0) + offsets
            now = Pairs(first, second, offsets, np.sqrt(np.einsum("px,px->p", vectors, vectors)))
            near = _table(_within(now, self._shape.cutoff), len(positions), self._device)
            self._tensors[3:6] = near
        return [torch.from_numpy(positions).to(self._device), *self._tensors]

    def _list(self, positions: np.ndarray, skin: float) -> None:
        shape, batch = self._shape, self._batch.moved(positions)
        pairs = batch_pairs(batch, positions, shape.long_cutoff + skin)
        if self._strict:
            check_contacts(batch, pairs)
        if not self._has_every_pair:
            reach = skin
            if skin and self._is_compact(pairs, shape.cutoff + skin):
                pairs, reach = batch_pairs(batch, positions, np.inf), np.inf
            inputs = make_inputs(
                shape, batch, pairs, skin=reach, dtype=self._dtype, device=self._device
            )
            self._tensors, self._has_every_pair = inputs.flatten()[1:], reach == np.inf
            self._is_crowded = self._device.type == "cpu" and len(pairs.first) > CROWDED * len(
                positions
            )
            is_cut = self._is_crowded and skin > 0
            self._candidates = _within(pairs, shape.cutoff + skin) if is_cut else None
        self._listed_at, self._skin = positions, skin

    def _is_compact(self, pairs: Pairs, reach: float) -> bool:
        """Whether the near table is as wide as one of all pairs, which would never expire."""
        largest = self._batch.sizes.max()
        if largest >= ALL_PAIRS_BELOW or self._batch.pbc.any():
            return False
        near = _within(pairs, reach)
        return np.bincount(np.r_[near.first, near.second], minlength=1).max() >= largest - 1


def _within(pairs: Pairs, reach: float) -> Pairs:
    kept = np.flatnonzero(pairs.distances < reach)
    return Pairs(*(column.take(kept, axis=0) for column in pairs))


def _table(pairs: Pairs, n_atoms: int, device: torch.device | str) -> Table:
    first, second, offsets = (torch.from_numpy(column).to(device) for column in pairs[:3])
    return Table(*pad_pairs(first, second, offsets, n_atoms))
