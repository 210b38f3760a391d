"""Turning a batch into the tensors that a network reads."""

from __future__ import annotations

import numpy as np
import torch

from nnpot.chemistry.pairs import Pairs
from nnpot.models.config import Architecture
from nnpot.models.inputs import Inputs, Table
from nnpot.runtime.batch import Batch
from nnpot.runtime.tables import pad_pairs


def make_inputs(
    shape: Architecture,
    batch: Batch,
    pairs: Pairs,
    *,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
) -> Inputs:
    """The inputs of `batch`, from its pairs within the long cutoff."""

    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(device)

    near, far = tables_of(pairs, len(batch.owner), shape.cutoff, dtype, device)
    return Inputs(
        positions=tensor(np.ascontiguousarray(batch.positions, dtype=np.float64)),
        species=tensor(shape.species(batch.numbers)),
        owner=tensor(batch.owner),
        charge=tensor(batch.charge).to(dtype),
        near=near,
        far=far,
    )


def tables_of(
    pairs: Pairs, n_atoms: int, reach: float, dtype: torch.dtype, device: torch.device | str
) -> tuple[Table, Table]:
    """The near table, of the pairs within `reach`, and the far one, of all."""
    near = _table(_within(pairs, reach), n_atoms, torch.float64, device)
    return near, _table(pairs, n_atoms, dtype, device)


def _within(pairs: Pairs, reach: float) -> Pairs:
    kept = np.flatnonzero(pairs.distances < reach)
    return Pairs(*(column.take(kept, axis=0) for column in pairs))


def _table(pairs: Pairs, n_atoms: int, dtype: torch.dtype, device: torch.device | str) -> Table:
    first, second, offsets = (torch.from_numpy(column).to(device) for column in pairs[:3])
    return Table(*pad_pairs(first, second, offsets.to(dtype), n_atoms))
