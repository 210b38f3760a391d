"""Any ASE calculator as a potential."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator, CalculationFailed

from nnpot.external.base import External
from nnpot.runtime.batch import Batch, Response


class CalculatorModel(External):
    """It finds the total charge in ``info``, the initial charges and its ``charge`` parameter.

    Attributes
    ----------
    given
        A user's structure, whose tags and atomic charges go to every structure of its elements.
    """

    given: Atoms | None = None

    def __init__(self, calculator: BaseCalculator, level_of_theory: str | None = None) -> None:
        self.calculator = calculator
        self.level_of_theory = level_of_theory or type(calculator).__name__

    @contextmanager
    def attached(self, atoms: Atoms) -> Iterator[None]:
        """A block in which `atoms` have the calculator, and it knows their ``info["charge"]``."""
        calculator, charge = self.calculator, atoms.info["charge"]
        atoms.set_initial_charges(np.full(len(atoms), charge / len(atoms)))
        if self.given is not None and np.array_equal(self.given.numbers, atoms.numbers):
            for name in self.given.arrays.keys() & {"tags", "initial_charges"}:
                if self.given.arrays[name].any():
                    atoms.arrays[name] = self.given.arrays[name].copy()
        atoms.calc, before = calculator, getattr(calculator, "parameters", {}).get("charge")
        if before in (None, charge):
            yield
            return
        calculator.set(charge=charge)
        try:
            yield
        finally:
            calculator.set(charge=before)

    def _respond(self, batch: Batch, positions: np.ndarray) -> Response:
        energy, charges = np.full(len(batch), np.nan), np.full(len(positions), np.nan)
        forces = np.zeros_like(positions)
        for index, atoms in enumerate(batch.moved(positions).to_atoms()):
            rows = batch.atom_indices(np.array([index]))
            with self.attached(atoms):
                try:
                    forces[rows], energy[index] = atoms.get_forces(), atoms.get_potential_energy()
                except CalculationFailed:
                    continue
                if "charges" in self.calculator.implemented_properties:
                    charges[rows] = atoms.get_charges()
        return Response(energy, forces, charges)
