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
    skin: float = 0.0,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
) -> Inputs:
    """The inputs of `batch`, from its pairs within the long cutoff plus `skin`."""

    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(device)

    def table(kept: np.ndarray | slice) -> Table:
        first, second, offsets = (tensor(column[kept]) for column in pairs[:3])
        return Table(*pad_pairs(first, second, offsets, len(batch.owner)))

    return Inputs(
        positions=tensor(np.ascontiguousarray(batch.positions, dtype=np.float64)),
        species=tensor(shape.species(batch.numbers)),
        owner=tensor(batch.owner),
        charge=tensor(batch.charge).to(dtype),
        near=table(np.flatnonzero(pairs.distances < shape.cutoff + skin)),
        far=table(slice(None)),
    )
