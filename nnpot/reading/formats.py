"""Each kind of input as the same thing: elements, and a stream of coordinates in Å."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import NamedTuple

import mdtraj
import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from rdkit import Chem

from nnpot.chemistry.electrons import check_singlet, stated_charge
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.smiles import embed
from nnpot.chemistry.whole import is_real_box
from nnpot.errors import InputError
from nnpot.reading.molfiles import is_sketch, with_hydrogens
from nnpot.reading.named import check_same
from nnpot.reading.records import check_size
from nnpot.units import ANGSTROM_PER_NM

CHUNK = 100
"""Frames that are read at once."""
SHARPEST_ANGLE = 25.0
"""Degrees. No simulation has a box with a sharper one."""


class Chunk(NamedTuple):
    """Consecutive frames: `positions` [frames, atoms, 3] and `cells` [frames, 3, 3].

    They stay in the file's precision and `unit` of Å, as most atoms of a box are never looked at.
    """

    positions: np.ndarray
    cells: np.ndarray
    unit: float = 1.0

    def rows(self, frames: slice | list[int]) -> Chunk:
        """Some of the frames."""
        return Chunk(self.positions[frames], self.cells[frames], self.unit)

    def of(self, atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These atoms' positions, and the cells, in Å."""
        positions, cells = self.positions[:, atoms].astype(float), self.cells.astype(float)
        return self.unit * positions, self.unit * cells


@dataclass(frozen=True, eq=False)
class Stream:
    """An opened input. `chunks` can be read once, and `first` is its first frame.

    Attributes
    ----------
    charge
        The total charge, if the input states it.
    formal : [atoms]
        Formal charges, in formats that can hold them.
    topology
        Names and residues, if the input has them.
    molecule
        With bond orders and hydrogens, if the input has those.
    notes
        What was done to the input that its user should know.
    built
        Whether nnpot made the geometry, from `molecule`.
    n_frames
        If that is known before they are read, and else 0.
    """

    first: Atoms
    chunks: Iterator[Chunk]
    charge: int | None = None
    formal: np.ndarray | None = None
    topology: mdtraj.Topology | None = None
    molecule: Chem.Mol | None = None
    notes: list[str] = field(default_factory=list)
    built: bool = False
    n_frames: int = 0


def from_atoms(structures: Iterable[Atoms], molecule: Chem.Mol | None = None) -> Stream:
    """Structures that are the frames of one trajectory."""
    remaining = iter(structures)
    first = next(remaining, None)
    if not isinstance(first, Atoms) or len(first) == 0:
        raise InputError("The input holds no atoms. Give SMILES, a file, Atoms or a trajectory.")
    check_size(len(first))
    charge, reference = stated_charge(first), first.copy()

    def frames() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for index, atoms in enumerate(chain([reference], remaining)):
            if not isinstance(atoms, Atoms):
                raise InputError(f"Frame {index} is a {type(atoms).__name__}. Give only Atoms.")
            same = np.array_equal(atoms.numbers, reference.numbers)
            check_singlet(atoms)
            check_same(index, same and stated_charge(atoms) in (None, charge or 0))
            yield atoms.positions.copy(), atoms.cell.array.copy()

    def chunks() -> Iterator[Chunk]:
        rows = frames()
        while group := list(islice(rows, CHUNK)):
            positions, cells = map(np.array, zip(*group, strict=True))
            yield Chunk(positions, cells)

    return Stream(reference, chunks(), charge, molecule=molecule)


def from_molecules(molecules: Iterable[Chem.Mol]) -> Stream:
    """Records of a molfile that are the frames of one trajectory."""
    remaining = iter(molecules)
    if (first := next(remaining, None)) is None:
        raise InputError("The file holds no molecule. Check it.")
    whole, built = Chem.AddHs(first), is_sketch(first)
    bonds = Graph.from_rdkit(whole).bond_set

    def frames() -> Iterator[Atoms]:
        for index, molecule in enumerate(chain([first], remaining)):
            check_same(index, Graph.from_rdkit(own := Chem.AddHs(molecule)).bond_set == bonds)
            yield embed(own) if is_sketch(molecule) else with_hydrogens(molecule)

    notes = []
    if built:
        notes.append("The file is a 2D drawing, so a 3D structure was built from it.")
    elif whole.GetNumAtoms() > first.GetNumAtoms():
        notes.append("The file's implicit hydrogens were added, after its own atoms.")
    return replace(from_atoms(frames(), whole), notes=notes, built=built)


def from_mdtraj(pieces: Iterable[mdtraj.Trajectory]) -> Stream:
    """Consecutive pieces of one trajectory. Atoms without an element get the number 0."""

    remaining = iter(pieces)
    piece = next(remaining, None)
    if piece is None or piece.xyz.size == 0 or piece.topology is None:
        raise InputError("The trajectory has no frames, atoms or topology. Check the file.")
    check_size(piece.n_atoms)
    numbers = [atom.element.atomic_number if atom.element else 0 for atom in piece.topology.atoms]
    chunk = _converted(piece)
    positions, cell = (
        chunk.unit * array[0].astype(float) for array in (chunk.positions, chunk.cells)
    )
    notes = []
    if not np.isfinite(cell).all():
        cell = np.zeros((3, 3))
        notes.append("The file's box could not be read, so split molecules cannot be joined.")
    first = Atoms(numbers, positions, cell=cell, pbc=is_real_box(cell))
    formal = np.array([int(atom.formal_charge or 0) for atom in piece.topology.atoms])
    chunks = chain([chunk], map(_converted, remaining))
    return Stream(first, chunks, formal=formal, topology=piece.topology, notes=notes)


def plain_topology(graph: Graph) -> mdtraj.Topology:
    """A topology for selections in inputs that have none: each molecule is a residue."""
    topology = mdtraj.Topology()
    molecules, residue_of = topology.add_chain(), {}
    for fragment in graph.fragments:
        residue = topology.add_residue("HOH" if graph.is_water[fragment[0]] else "MOL", molecules)
        residue_of.update(dict.fromkeys(fragment.tolist(), residue))
    for index, number in enumerate(graph.numbers):
        symbol = chemical_symbols[number]
        element = mdtraj.element.Element.getByAtomicNumber(number)
        topology.add_atom(symbol, element, residue_of[index])
    return topology


def _converted(piece: mdtraj.Trajectory) -> Chunk:
    lengths, angles = piece.unitcell_lengths, piece.unitcell_angles
    if lengths is None:
        cells = np.zeros((len(piece), 3, 3))
    elif angles.min() > SHARPEST_ANGLE:
        cells = piece.unitcell_vectors
    else:
        # CHARMM stores the symmetric matrix of the vectors, whose other half mdtraj calls angles.
        cells = np.c_[lengths, angles / ANGSTROM_PER_NM][:, [[0, 5, 4], [5, 1, 3], [4, 3, 2]]]
    return Chunk(piece.xyz, cells, ANGSTROM_PER_NM)
