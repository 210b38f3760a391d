"""Neighbour tables that stay on a device, and are made again only when atoms have moved too far."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nnpot.chemistry.pairs import check_positions, find_pairs, search_cell
from nnpot.models.config import Architecture
from nnpot.runtime.batch import Batch
from nnpot.runtime.neighbours import tables_of
from nnpot.runtime.tables import Fields, cut, every_pair
from nnpot.runtime.torch_search import OPEN, empty_room, search, times

EVERY_PAIR_UP_TO = 400
"""Atoms. In such a molecule most pairs are within the long cutoff, so all are listed, once."""
CUT_ABOVE = 48
"""Slots. A wider near table is cut to the cutoff in every call, which costs less than its skin."""
VESIN_UP_TO = 10_000
"""Atoms. On a CPU its search is up to twice as fast as the one in torch, but takes more memory."""


class Tuning(NamedTuple):
    """What suits a kind of device.

    Attributes
    ----------
    near_skin : Å
        A molecule's near table reaches this much farther, and serves until an atom has moved half.
    search_skin : Å
        The same for the tables of the cell list.
    slack
        Tables grow to this multiple of their need.
    free_slots
        A table this small takes no more time than a narrower one.
    atoms_per_block
        A batch is evaluated in blocks of whole structures, which on a CPU stay in cache.
    records
        Whether calls become CUDA graphs. Tables then never shrink, and are updated in place.
    """

    near_skin: float
    search_skin: float
    slack: float
    free_slots: int
    atoms_per_block: int
    records: bool


TUNING = {
    "cpu": Tuning(0.5, 1.0, 1.0, 0, 400, records=False),
    "cuda": Tuning(1.5, 2.0, 1.1, 20_000, 40_000, records=True),
}


def are_small(batch: Batch) -> np.ndarray:
    """[structures] Which suit `Molecules`."""
    return (batch.sizes <= EVERY_PAIR_UP_TO) & ~batch.pbc.any(axis=1)


class Kept:
    """The inputs of one batch at any positions.

    Attributes
    ----------
    version
        It changes whenever `inputs` gives other tensors, and not just new values in the old ones.
    """

    def __init__(
        self, shape: Architecture, batch: Batch, dtype: torch.dtype, device: torch.device
    ) -> None:
        self._shape, self._batch, self._dtype, self._device = shape, batch, dtype, device
        species, charge = self._tensor(shape.species(batch.numbers)), self._tensor(batch.charge)
        self._fixed = [species, self._tensor(batch.owner), charge.to(dtype)]
        self._tables: list[Tensor] = []
        self._is_cut, self._cut_room = False, [2]
        self._listed_at, self._skin = np.full_like(batch.positions, np.nan), 0.0
        self._usual_skin, self._tuning, self.version = 0.0, TUNING[device.type], 0

    def update(self, positions: np.ndarray, cell: np.ndarray) -> None:
        """Make the tables valid at `positions` [atoms, 3], which it keeps, in this `cell`."""
        if self._skin == np.inf:
            return
        expected, strained = self._follow(cell)
        travel = positions - expected
        moved = np.einsum("ax,ax->a", travel, travel).max() ** 0.5 + strained / 2
        if moved <= self._skin / 2:
            self._stretch(cell)
            return
        check_positions(positions)
        self._listed_at = np.full_like(positions, np.nan)
        # A skin costs time in every call, and repays it only if the steps are small.
        with torch.inference_mode(False):
            self._list(positions, cell, self._usual_skin if moved < self._usual_skin else 0.0)
        self._listed_at = positions

    def inputs(
        self, positions: Tensor, *, may_grow: bool = True
    ) -> tuple[list[Tensor], Tensor | None]:
        """`Inputs.flatten`, and whether all pairs fit if that is in doubt.

        Unless it `may_grow`, shapes are those of the last call, and the device is not read.
        """
        if not self._is_cut:
            return [positions, *self._fixed, *self._tables], None
        neighbour, mirror, offsets, *far = self._tables
        width, slack = self._cut_room[0], self._tuning.slack * may_grow
        if not self._tuning.records and may_grow:
            self._cut_room = [2]
        near, fits = cut(
            (neighbour, mirror, offsets), positions, self._shape.cutoff, self._cut_room, slack
        )
        self.version += self._cut_room[0] != width
        return [positions, *self._fixed, *near, *far], fits

    def _list(self, positions: np.ndarray, cell: np.ndarray, skin: float) -> None:
        raise NotImplementedError

    def _follow(self, cell: np.ndarray) -> tuple[np.ndarray, float]:
        """The listed positions, strained with the cell, and how much of the skin that uses up."""
        return self._listed_at, 0.0

    def _stretch(self, cell: np.ndarray) -> None:
        """Let the tables serve in this cell."""

    def _store(self, near: Fields, far: Fields) -> None:
        tables, was_cut = [*near, *far], self._is_cut
        self._is_cut = 0 < self._skin < np.inf and near[0].shape[1] > CUT_ABOVE
        self.version += self._is_cut != was_cut
        if self._tuning.records and _shapes(tables) == _shapes(self._tables):
            for old, new in zip(self._tables, tables, strict=True):
                old.copy_(new)
        else:
            self._tables, self.version = tables, self.version + 1

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)


class Molecules(Kept):
    """Small molecules. The far table is that of every pair, and the near one is cut from it."""

    def __init__(
        self, shape: Architecture, batch: Batch, dtype: torch.dtype, device: torch.device
    ) -> None:
        super().__init__(shape, batch, dtype, device)
        starts, sizes = (self._tensor(x[batch.owner]) for x in (batch.starts, batch.sizes))
        self._every = every_pair(starts, sizes, int(batch.sizes.max()))
        self._far = (*self._every[:2], self._every[2].to(dtype))
        self._usual_skin, self._room = self._tuning.near_skin, [2]

    def _list(self, positions: np.ndarray, cell: np.ndarray, skin: float) -> None:
        reach, full = self._shape.cutoff + skin, self._every[0].shape[1]
        self._room = self._room if self._tuning.records else [2]
        near, _ = cut(self._every, self._tensor(positions), reach, self._room, self._tuning.slack)
        if len(positions) * full < self._tuning.free_slots or self._room[0] >= full:
            # This table never expires.
            near, skin = self._every, np.inf
        self._skin = skin
        self._store(near, self._far)


class Searched(Kept):
    """One structure that is large or periodic, by the cell list."""

    def __init__(
        self, shape: Architecture, batch: Batch, dtype: torch.dtype, device: torch.device
    ) -> None:
        super().__init__(shape, batch, dtype, device)
        self._usual_skin, self._stretched_to = self._tuning.search_skin, b""
        self._rooms = empty_room(), empty_room()
        self._listed_cell, self._listed_offsets = batch.cells[0], list[Tensor]()

    def _list(self, positions: np.ndarray, cell: np.ndarray, skin: float) -> None:
        self._listed_offsets, shape = [], self._shape
        if not self._tuning.records:
            self._tables, self._rooms = [], (empty_room(), empty_room())
        near: Fields
        far: Fields
        if self._tuning.records or len(positions) > VESIN_UP_TO:
            near, far = self._search(positions, cell, skin)
        else:
            pairs = find_pairs(positions, shape.long_cutoff + skin, cell, self._batch.pbc[0])
            near, far = tables_of(pairs, len(positions), shape.cutoff + skin, self._dtype, "cpu")
        self._listed_cell, self._stretched_to, self._skin = cell.copy(), cell.tobytes(), skin
        self._store(near, far)

    def _search(
        self, positions: np.ndarray, cell: np.ndarray, skin: float
    ) -> tuple[Fields, Fields]:
        pbc, shape, slack = self._batch.pbc[0], self._shape, self._tuning.slack
        whole = search_cell(positions, cell, pbc)
        whole[~pbc] *= OPEN / np.linalg.norm(whole[~pbc], axis=1, keepdims=True)
        where = self._tensor(positions), self._tensor(whole), self._tensor(whole * pbc[:, None])
        near, _ = search(*where, shape.cutoff + skin, self._rooms[0], slack, torch.float64, True)
        far, _ = search(*where, shape.long_cutoff + skin, self._rooms[1], slack, self._dtype, False)
        return near, far

    def _follow(self, cell: np.ndarray) -> tuple[np.ndarray, float]:
        if cell.tobytes() == self._listed_cell.tobytes():
            return self._listed_at, 0.0
        strain, reach = self._strain(cell), self._shape.long_cutoff + self._skin
        return self._listed_at + self._listed_at @ strain, reach * float(np.linalg.norm(strain))

    def _stretch(self, cell: np.ndarray) -> None:
        if cell.tobytes() == self._stretched_to:
            return
        # From the offsets as they were listed, so that rounding does not add up.
        self._listed_offsets = self._listed_offsets or [own.clone() for own in self._tables[2::3]]
        strain, self._stretched_to = self._tensor(self._strain(cell)), b""
        for offsets, listed in zip(self._tables[2::3], self._listed_offsets, strict=True):
            torch.add(listed, times(listed.movedim(0, -1), strain.to(listed.dtype)), out=offsets)
        self._stretched_to = cell.tobytes()

    def _strain(self, cell: np.ndarray) -> np.ndarray:
        """[3, 3] It adds to each periodic vector as listed what makes it that of `cell`."""
        pbc = self._batch.pbc[0]
        return np.linalg.pinv(self._listed_cell[pbc]) @ (cell - self._listed_cell)[pbc]


def _shapes(tensors: list[Tensor]) -> list[torch.Size]:
    return [tensor.shape for tensor in tensors]
