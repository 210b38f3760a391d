"""Many structures as flat arrays, and the contract between a potential and what drives it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from ase import Atoms

from nnpot.chemistry.electrons import stated_state
from nnpot.errors import InputError


@dataclass(frozen=True, eq=False)
class Batch:
    """Structures laid end to end.

    Attributes
    ----------
    numbers : [atoms]
    positions : [atoms, 3], Å
    sizes : [structures]
        Atoms in each structure.
    charge : [structures], e
    cells : [structures, 3, 3], Å
    pbc : [structures, 3]
    """

    numbers: np.ndarray
    positions: np.ndarray = field(repr=False)
    sizes: np.ndarray
    charge: np.ndarray
    cells: np.ndarray = field(repr=False)
    pbc: np.ndarray = field(repr=False)

    @classmethod
    def from_atoms(cls, structures: Sequence[Atoms]) -> Batch:
        """Join structures. One that states no charge is neutral, as in ASE."""
        if len(structures) == 0 or not all(len(atoms) for atoms in structures):
            raise InputError("A structure has no atoms. Give at least one.")
        return cls(
            numbers=np.concatenate([atoms.numbers for atoms in structures]),
            positions=np.concatenate([atoms.positions for atoms in structures]),
            sizes=np.array([len(atoms) for atoms in structures]),
            charge=np.array([stated_state(atoms) for atoms in structures]),
            cells=np.array([atoms.cell.array for atoms in structures]),
            pbc=np.array([atoms.pbc for atoms in structures]),
        )

    @classmethod
    def of_molecules(
        cls, numbers: np.ndarray, positions: np.ndarray, sizes: np.ndarray, charge: np.ndarray
    ) -> Batch:
        """A batch with no periodic cells."""
        cells, pbc = np.zeros((len(sizes), 3, 3)), np.zeros((len(sizes), 3), dtype=bool)
        return cls(numbers.astype(np.int64), positions.astype(float), sizes, charge, cells, pbc)

    @classmethod
    def of_frames(cls, numbers: np.ndarray, frames: np.ndarray, charge: int) -> Batch:
        """The batch of one molecule's `frames` [frames, atoms, 3]."""
        sizes, charges = np.full(len(frames), len(numbers)), np.full(len(frames), charge)
        return cls.of_molecules(
            np.tile(numbers, len(frames)), frames.reshape(-1, 3), sizes, charges
        )

    @classmethod
    def join(cls, parts: Sequence[Batch]) -> Batch:
        """One batch of all the parts."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> np.ndarray:
        """[structures] The index of each structure's first atom."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owner(self) -> np.ndarray:
        """[atoms] The structure that each atom belongs to."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def atom_indices(self, structures: np.ndarray) -> np.ndarray:
        """The indices of the atoms of these structures, in that order."""
        sizes = self.sizes[structures]
        shift = self.starts[structures] - (np.cumsum(sizes) - sizes)
        return np.repeat(shift, sizes) + np.arange(sizes.sum())

    def select(self, structures: np.ndarray) -> Batch:
        """The batch of these structure indices."""
        atoms = self.atom_indices(structures)
        per_structure = (self.sizes, self.charge, self.cells, self.pbc)
        return Batch(
            self.numbers[atoms], self.positions[atoms], *(a[structures] for a in per_structure)
        )

    def moved(self, positions: np.ndarray, cells: np.ndarray | None = None) -> Batch:
        """The same structures at other positions, and perhaps in other cells."""
        return replace(self, positions=positions, cells=self.cells if cells is None else cells)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut per-atom values into one array for each structure."""
        return np.split(values, self.starts[1:])

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum per-atom values over each structure."""
        return np.add.reduceat(values, self.starts, axis=0)

    def longest(self, vectors: np.ndarray) -> np.ndarray:
        """The length of the longest per-atom vector in each structure."""
        return np.sqrt(np.maximum.reduceat(np.einsum("ax,ax->a", vectors, vectors), self.starts))

    def chunks(self, max_atoms: int) -> list[np.ndarray]:
        """Runs of structure indices that hold about `max_atoms` atoms each."""
        if len(self) == 1:
            return [np.zeros(1, dtype=int)]
        run = self.starts // max_atoms
        return np.split(np.arange(len(self)), np.flatnonzero(np.diff(run)) + 1)

    def to_atoms(self) -> list[Atoms]:
        """One ``Atoms`` for each structure, with its charge in ``info``."""
        rows = zip(self.split(self.numbers), self.split(self.positions), strict=True)
        return [
            Atoms(*row, cell=self.cells[i], pbc=self.pbc[i], info={"charge": int(self.charge[i])})
            for i, row in enumerate(rows)
        ]


@dataclass(frozen=True, eq=False)
class Response:
    """What every potential returns for a batch.

    Attributes
    ----------
    energy : [structures], eV
    forces : [atoms, 3], eV/Å
    charges : [atoms], e
    """

    energy: np.ndarray
    forces: np.ndarray
    charges: np.ndarray


class Surface(Protocol):
    """The energy surface of one batch: positions [atoms, 3] in Å go in."""

    def __call__(self, positions: np.ndarray) -> Response: ...


class Potential(Protocol):
    """A student or a teacher."""

    def bind(self, batch: Batch) -> Surface:
        """Fix the elements, charges and cells, so that only positions change between calls."""
        ...
