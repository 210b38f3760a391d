"""The function behind a PythonForce."""

from __future__ import annotations

from typing import Any

import numpy as np
import openmm
from ase import Atoms
from openmm.unit import nanometer

from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Binding, Engine
from nnpot.units import ANGSTROM_PER_NM, KJ_PER_MOL_PER_EV


class Callback:
    """From a State to the energy in kJ/mol and the forces on all particles in kJ/mol/nm.

    OpenMM pickles it into every saved System, so its name and its arguments are a stored format.
    """

    def __init__(
        self, engine: Engine, indices: np.ndarray, numbers: np.ndarray, charge: int, periodic: bool
    ) -> None:
        self._arguments = (engine, indices, numbers, charge, periodic)
        self._binding: Binding | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Callback, self._arguments

    def __call__(self, state: openmm.State) -> tuple[float, np.ndarray]:
        engine, indices, numbers, charge, periodic = self._arguments
        everything = state.getPositions(asNumpy=True).value_in_unit(nanometer)
        positions, cell = ANGSTROM_PER_NM * everything[indices], np.zeros((3, 3))
        if periodic:
            box = state.getPeriodicBoxVectors(asNumpy=True)
            cell = ANGSTROM_PER_NM * box.value_in_unit(nanometer)
        if self._binding is None or (cell != self._binding.batch.cells[0]).any():
            atoms = Atoms(numbers, positions, cell=cell, pbc=periodic, info={"charge": charge})
            self._binding = engine.bind(Batch.from_atoms([atoms]))
        result = self._binding(positions)
        forces = np.zeros_like(everything)
        forces[indices] = (KJ_PER_MOL_PER_EV * ANGSTROM_PER_NM) * result.forces
        return KJ_PER_MOL_PER_EV * float(result.energy[0]), forces
