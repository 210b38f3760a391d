"""AIMNet2 as a teacher."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
import torch

from nnpot.errors import InputError
from nnpot.runtime.batch import Batch, Response, Surface

ATOMS_PER_CALL = 300


class AIMNet2:
    """The TorchScript file of AIMNet2, which labels molecules and clusters but no cells."""

    level_of_theory = "ωB97M-D3(BJ)/def2-TZVPP, distilled from AIMNet2"

    def __init__(self, path: str | Path) -> None:
        self._network = torch.jit.load(path, map_location="cpu")
        for parameter in self._network.parameters():
            parameter.requires_grad_(False)

    def bind(self, batch: Batch) -> Surface:
        """See `nnpot.runtime.batch.Potential`."""
        if batch.pbc.any():
            raise InputError("This AIMNet2 file has no periodic cells. Cut out a cluster.")
        return partial(self._label, batch)

    def _label(self, batch: Batch, positions: np.ndarray) -> Response:
        energy = np.empty(len(batch))
        forces, charges = np.empty_like(positions), np.empty(len(positions))
        # It pads to the largest structure of a call, so similar sizes go together.
        by_size = np.argsort(batch.sizes, kind="stable")
        for chunk in batch.select(by_size).chunks(ATOMS_PER_CALL):
            structures = by_size[chunk]
            atoms, sizes = batch.atom_indices(structures), batch.sizes[structures]
            real = np.arange(sizes.max()) < sizes[:, None]
            numbers, padded = np.zeros(real.shape, np.int64), np.zeros((*real.shape, 3), np.float32)
            numbers[real], padded[real] = batch.numbers[atoms], positions[atoms]
            coordinates = torch.from_numpy(padded).requires_grad_()
            inputs = {
                "coord": coordinates,
                "numbers": torch.from_numpy(numbers),
                "charge": torch.from_numpy(batch.charge[structures]),
            }
            # The profiling executor would specialise again for each new shape.
            with torch.jit.optimized_execution(False):
                outputs = self._network(inputs)
                (gradient,) = torch.autograd.grad(outputs["energy"].sum(), coordinates)
            energy[structures] = outputs["energy"].detach().numpy()
            forces[atoms] = -gradient.numpy()[real]
            charges[atoms] = outputs["charges"].detach().numpy()[real]
        return Response(energy, forces, charges)
