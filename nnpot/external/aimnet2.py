"""AIMNet2, the teacher of the bundled model."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
import torch
from ase.data import chemical_symbols

from nnpot.errors import InputError
from nnpot.external.base import External
from nnpot.runtime import jit
from nnpot.runtime.batch import Batch, Response, Surface

ATOMS_PER_CALL = 300
ELEMENTS = (1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 33, 34, 35, 53)


class AIMNet2(External):
    """The TorchScript file of AIMNet2, which labels molecules and clusters but no cells."""

    name = "AIMNet2"
    level_of_theory = "ωB97M-D3(BJ)/def2-TZVPP, distilled from AIMNet2"

    def __init__(self, file: str | Path | bytes) -> None:
        try:
            self._content = file if isinstance(file, bytes) else Path(file).read_bytes()
            self._network = jit.load(io.BytesIO(self._content))
        except (OSError, ValueError, RuntimeError):
            name = "The copy" if isinstance(file, bytes) else file
            raise InputError(f"{name} is not AIMNet2's TorchScript file. Check the path.") from None
        for parameter in self._network.parameters():
            parameter.requires_grad_(False)

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        """By content, for workers that cannot see the file."""
        return AIMNet2, (self._content,)

    def bind(self, batch: Batch) -> Surface:
        """See `nnpot.runtime.batch.Potential`."""
        if batch.pbc.any():
            raise InputError("This AIMNet2 file has no periodic cells. Cut out a cluster.")
        for number in np.setdiff1d(batch.numbers, ELEMENTS):
            raise InputError(f"AIMNet2 does not know {chemical_symbols[number]}. Try xtb.")
        return super().bind(batch)

    def _respond(self, batch: Batch, positions: np.ndarray) -> Response:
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
