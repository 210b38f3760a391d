"""The function behind a PythonForce."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import openmm
import torch
from ase import Atoms
from openmm.unit import nanometer

from nnpot.errors import SimulationError
from nnpot.external.lookup import AnyEngine
from nnpot.runtime.batch import Batch, Surface
from nnpot.runtime.binding import Binding
from nnpot.runtime.checks import check_contacts
from nnpot.runtime.engine import Engine
from nnpot.runtime.links import Links
from nnpot.runtime.search import batch_pairs
from nnpot.units import ANGSTROM_PER_NM, KJ_PER_MOL_PER_EV


class Callback:
    """From a State to the energy in kJ/mol and the forces on its particles in kJ/mol/nm.

    OpenMM pickles it into every saved System, so its name and its arguments are a stored format.

    Parameters
    ----------
    links
        The arguments of `Links`, if the last of `indices` stand for link hydrogens.
    is_subset
        Whether the State holds only those particles.
    """

    def __init__(
        self,
        engine: AnyEngine,
        indices: np.ndarray,
        numbers: np.ndarray,
        charge: int,
        periodic: bool,
        links: tuple[np.ndarray, np.ndarray] | None = None,
        is_subset: bool = False,
    ) -> None:
        self._arguments = (engine, indices, numbers, charge, periodic, links, is_subset)
        self._rows = slice(None) if is_subset else indices
        self._links = links and Links(*links)
        self._surface: Surface | None = None
        self._cell = np.zeros((3, 3))

    def __reduce__(self) -> tuple[Any, ...]:
        return Callback, self._arguments

    def __call__(self, state: openmm.State) -> tuple[float, np.ndarray]:
        periodic = self._arguments[4]
        everything = state.getPositions(asNumpy=True).value_in_unit(nanometer)
        positions = particles = ANGSTROM_PER_NM * everything[self._rows]
        if self._links:
            positions = self._links(torch.from_numpy(particles)).numpy()
        cell = self._cell
        if periodic:
            box = state.getPeriodicBoxVectors(asNumpy=True)
            cell = ANGSTROM_PER_NM * box.value_in_unit(nanometer)
        # nnpot's own surface follows a changing cell.
        is_new = not isinstance(self._surface, Binding) and (cell != self._cell).any()
        if self._surface is None or is_new:
            self._surface, self._cell = self._bind(positions, cell), cell
        surface = self._surface
        result = (
            surface(positions, cell=cell) if isinstance(surface, Binding) else surface(positions)
        )
        energy, own = float(result.energy[0]), result.forces
        if math.isnan(energy):
            raise SimulationError("The model failed on this structure. Check its charge and shape.")
        if self._links:
            own = self._links.pull_back(torch.from_numpy(particles), torch.from_numpy(own)).numpy()
        forces = np.zeros_like(everything)
        forces[self._rows] = (KJ_PER_MOL_PER_EV * ANGSTROM_PER_NM) * own
        return KJ_PER_MOL_PER_EV * energy, forces

    def _bind(self, positions: np.ndarray, cell: np.ndarray) -> Surface:
        engine, indices, numbers, charge, periodic = self._arguments[:5]
        atoms = Atoms(numbers, positions, cell=cell, pbc=periodic, info={"charge": charge})
        batch = Batch.from_atoms([atoms])
        # Later, a minimiser's trial steps may overlap atoms, and a high energy is the answer.
        if self._surface is None:
            check_contacts(batch, batch_pairs(batch, positions, 1.0), indices)
        return (
            engine.bind(batch, strict=False) if isinstance(engine, Engine) else engine.bind(batch)
        )
