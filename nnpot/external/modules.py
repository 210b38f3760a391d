"""Any torch module from atoms to an energy, as a potential and as a part of a TorchForce."""

import inspect
from itertools import chain
from typing import Final

import numpy as np
import torch
from torch import Tensor, nn

from nnpot.errors import InputError
from nnpot.external.base import External
from nnpot.runtime.batch import Batch, Response
from nnpot.units import ENERGY_UNITS, LENGTH_UNITS, unit_name


class TorchModel(External):
    """A module that is called as ``module(numbers, positions)`` and returns one energy.

    `numbers` [atoms] are atomic numbers, and `positions` is [atoms, 3]. If its ``forward`` has an
    argument ``cell`` it gets the rows [3, 3] of a periodic cell, or None; if it has ``charge``, the
    total charge as a tensor. Inputs have the dtype and device of its weights, or are float64.

    Parameters
    ----------
    energy_unit
        ``"eV"``, ``"kcal/mol"``, ``"kJ/mol"`` or ``"hartree"``.
    length_unit
        ``"angstrom"``, ``"nm"`` or ``"bohr"``.
    """

    def __init__(
        self, module: nn.Module, *, energy_unit: str = "eV", length_unit: str = "angstrom"
    ) -> None:
        self.module, self.level_of_theory = module, type(module).__name__
        energy, length = unit_name(energy_unit, ENERGY_UNITS), unit_name(length_unit, LENGTH_UNITS)
        self._units = ENERGY_UNITS[energy], LENGTH_UNITS[length]

    def of(self, numbers: np.ndarray, charge: int) -> nn.Module:
        """The module of one structure, as `nnpot.runtime.scripted.RegionEnergy` takes it."""
        return _Structure(self.module, numbers, charge, *self._units)

    def _respond(self, batch: Batch, positions: np.ndarray) -> Response:
        rows = []
        for atoms in batch.moved(positions).to_atoms():
            if atoms.pbc.any() and not atoms.pbc.all():
                raise InputError("A torch module takes no slab. Give it a cell with a wide gap.")
            cell = torch.tensor(atoms.cell.array) if atoms.pbc.all() else None
            with torch.enable_grad():
                structure = self.of(atoms.numbers, atoms.info["charge"])
                rows.append(structure(torch.tensor(atoms.positions), cell))
        energy, forces = zip(*rows, strict=True)
        unknown = np.full(len(positions), np.nan)
        return Response(torch.stack(energy).numpy(), torch.cat(forces).numpy(), unknown)


class _Structure(nn.Module):
    """Positions and a cell, in Å, to the energy and forces in eV and eV/Å, all in float64."""

    numbers: Tensor
    charge: Tensor
    # TorchScript compiles only the branch that these constants choose.
    takes_cell: Final[bool]
    takes_charge: Final[bool]

    def __init__(
        self, module: nn.Module, numbers: np.ndarray, charge: int, energy: float, length: float
    ) -> None:
        super().__init__()
        self.module, self.energy_unit, self.length_unit = module, energy, length
        tensors = chain(module.parameters(), module.buffers())
        weights = (tensor for tensor in tensors if tensor.is_floating_point())
        like = next(weights, torch.zeros(1, dtype=torch.float64)).detach()
        self.register_buffer("numbers", torch.tensor(numbers, device=like.device).long())
        self.register_buffer("charge", like.new_tensor(charge))
        if isinstance(module, torch.jit.ScriptModule):
            schema = module.forward.schema  # type: ignore[attr-defined]
            names = [argument.name for argument in schema.arguments]
        else:
            names = list(inspect.signature(module.forward).parameters)
        self.takes_cell, self.takes_charge = "cell" in names, "charge" in names

    def forward(self, positions: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor]:
        own = (positions.detach() / self.length_unit).to(self.charge).requires_grad_(True)
        if cell is not None:
            if not self.takes_cell:
                raise ValueError("The structure is periodic, and the module takes no `cell`.")
            cell = (cell / self.length_unit).to(self.charge)
        if self.takes_cell and self.takes_charge:
            energy = self.module(self.numbers, own, cell=cell, charge=self.charge)
        elif self.takes_cell:
            energy = self.module(self.numbers, own, cell=cell)
        elif self.takes_charge:
            energy = self.module(self.numbers, own, charge=self.charge)
        else:
            energy = self.module(self.numbers, own)
        slope = torch.autograd.grad([energy.sum()], [own])[0]
        if slope is None:
            raise ValueError("The module's energy does not depend on the positions.")
        forces = slope.to(positions) * (-self.energy_unit / self.length_unit)
        return energy.detach().to(positions).sum() * self.energy_unit, forces
