"""Teachers: AIMNet2, GFN2-xTB, or any ASE calculator."""

from __future__ import annotations

import pkgutil
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from ase.calculators.calculator import BaseCalculator, CalculationFailed
from ase.data import chemical_symbols

from nnpot.errors import InputError
from nnpot.runtime.batch import Batch, Potential, Response, Surface

ATOMS_PER_CALL = 300
AIMNET2_ELEMENTS = (1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 33, 34, 35, 53)


class Teacher(Potential, Protocol):
    """A potential with total energies, which are NaN for structures that it fails on."""

    level_of_theory: str


def find_teacher(name: str) -> Teacher:
    """``aimnet2`` or its ``.jpt`` file, ``xtb``, or the ``module:function`` of a calculator."""
    if name.lower() == "aimnet2":
        if (package := find_spec("Auto3D")) is None or package.origin is None:
            raise InputError("AIMNet2 is not installed. Run `pip install --no-deps auto3d==2.3.1`.")
        return AIMNet2(Path(package.origin).parent / "models/aimnet2_wb97m-d3_0.jpt")
    if name.endswith(".jpt"):
        return AIMNet2(name)
    if name.lower() in ("xtb", "gfn2-xtb"):
        if find_spec("tblite") is None:
            raise InputError("GFN2-xTB is not installed. Run `pip install tblite`.")
        from tblite.ase import TBLite

        return CalculatorTeacher(TBLite(method="GFN2-xTB", verbosity=0), "GFN2-xTB")
    try:
        return CalculatorTeacher(pkgutil.resolve_name(name)(), name)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{name!r} is not a teacher ({error}). Use aimnet2, xtb, or module:function, where the "
            "module is on PYTHONPATH and the function returns an ASE calculator."
        ) from None


class CalculatorTeacher:
    """Any ASE calculator. It finds the total charge in ``info`` and in the initial charges."""

    def __init__(self, calculator: BaseCalculator, level_of_theory: str) -> None:
        self._calculator, self.level_of_theory = calculator, level_of_theory
        self._has_charges = "charges" in calculator.implemented_properties

    def bind(self, batch: Batch) -> Surface:
        """See `nnpot.runtime.batch.Potential`."""
        return partial(self._label, batch)

    def _label(self, batch: Batch, positions: np.ndarray) -> Response:
        energy, charges = np.full(len(batch), np.nan), np.full(len(positions), np.nan)
        forces = np.zeros_like(positions)
        for index, atoms in enumerate(batch.moved(positions).to_atoms()):
            atoms.set_initial_charges(np.full(len(atoms), atoms.info["charge"] / len(atoms)))
            atoms.calc, rows = self._calculator, batch.atom_indices(np.array([index]))
            try:
                forces[rows], energy[index] = atoms.get_forces(), atoms.get_potential_energy()
            except CalculationFailed:
                continue
            if self._has_charges:
                charges[rows] = atoms.get_charges()
        return Response(energy, forces, charges)


class AIMNet2:
    """The TorchScript file of AIMNet2, which labels molecules and clusters but no cells."""

    level_of_theory = "ωB97M-D3(BJ)/def2-TZVPP, distilled from AIMNet2"

    def __init__(self, path: str | Path) -> None:
        try:
            self._network = torch.jit.load(path, map_location="cpu")
        except (ValueError, RuntimeError):
            raise InputError(f"{path} is not AIMNet2's TorchScript file. Check the path.") from None
        for parameter in self._network.parameters():
            parameter.requires_grad_(False)

    def bind(self, batch: Batch) -> Surface:
        """See `nnpot.runtime.batch.Potential`."""
        if batch.pbc.any():
            raise InputError("This AIMNet2 file has no periodic cells. Cut out a cluster.")
        for number in np.setdiff1d(batch.numbers, AIMNET2_ELEMENTS):
            raise InputError(f"AIMNet2 does not know {chemical_symbols[number]}. Try xtb.")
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
