"""Each kind of input as the same thing: elements, and a stream of coordinates in Å."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import ase.io
import mdtraj
import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from mdtraj.formats.registry import FormatRegistry
from rdkit import Chem

from nnpot.analysis.pdb import read_pdb
from nnpot.chemistry.electrons import check_singlet, stated_charge
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.text_formats import (
    molfile_records,
    read_gaussian_input,
    read_xyz,
    record_atoms,
)
from nnpot.chemistry.whole import is_real_box
from nnpot.errors import InputError, reason_of
from nnpot.units import ANGSTROM_PER_NM

CHUNK = 100
"""Frames that are read at once."""
WITH_TOPOLOGY = (".pdb", ".pdb.gz", ".gro", ".h5", ".lh5", ".mol2", ".cif", ".pdbx", ".arc", ".gsd")
RESTARTS = (".ncrst", ".inpcrd", ".rst7", ".restrt")
BINARY = (".dcd", ".xtc", ".trr", ".nc", ".ncdf", ".netcdf")
WITHOUT_TOPOLOGY = (*BINARY, *RESTARTS, ".dtr", ".lammpstrj", ".mdcrd", ".crd")
SHARPEST_ANGLE = 25.0
"""Degrees. No simulation has a box with a sharper one."""
MOLFILES = (".sdf", ".sd", ".mol")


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
    """

    first: Atoms
    chunks: Iterator[Chunk]
    charge: int | None = None
    formal: np.ndarray | None = None
    topology: mdtraj.Topology | None = None
    molecule: Chem.Mol | None = None
    notes: list[str] = field(default_factory=list)


def from_atoms(structures: Iterable[Atoms], molecule: Chem.Mol | None = None) -> Stream:
    """Structures that are the frames of one trajectory."""
    remaining = iter(structures)
    first = next(remaining, None)
    if not isinstance(first, Atoms) or len(first) == 0:
        raise InputError("The input holds no atoms. Give SMILES, a file, Atoms or a trajectory.")
    charge, reference = stated_charge(first), first.copy()

    def frames() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for index, atoms in enumerate(chain([reference], remaining)):
            if not isinstance(atoms, Atoms):
                raise InputError(f"Frame {index} is a {type(atoms).__name__}. Give only Atoms.")
            same = np.array_equal(atoms.numbers, reference.numbers)
            check_singlet(atoms)
            if not same or stated_charge(atoms) not in (None, charge or 0):
                raise InputError(
                    f"Frame {index} has other atoms or another charge than frame 0, so this is not "
                    "one trajectory. Analyse each molecule by itself."
                )
            yield atoms.positions.copy(), atoms.cell.array.copy()

    def chunks() -> Iterator[Chunk]:
        rows = frames()
        while group := list(islice(rows, CHUNK)):
            positions, cells = map(np.array, zip(*group, strict=True))
            yield Chunk(positions, cells)

    return Stream(reference, chunks(), charge, molecule=molecule)


def from_records(records: Iterable[Chem.Mol | None], name: str) -> Stream:
    """Records of a molfile that are the frames of one trajectory. None is one that was invalid."""
    notes: list[str] = []

    def valid() -> Iterator[Chem.Mol]:
        for index, record in enumerate(records):
            if record is None:
                raise InputError(f"Record {index} of {name} is not a valid molecule. Correct it.")
            yield record

    remaining = valid()
    if (first := next(remaining, None)) is None:
        raise InputError(f"{name} holds no molecule. Check the file.")
    frames = (record_atoms(record, notes) for record in chain([first], remaining))
    return replace(from_atoms(frames, Chem.AddHs(first)), notes=notes)


def from_mdtraj(pieces: Iterable[mdtraj.Trajectory]) -> Stream:
    """Consecutive pieces of one trajectory. Atoms without an element get the number 0."""

    remaining = iter(pieces)
    piece = next(remaining, None)
    if piece is None or piece.xyz.size == 0 or piece.topology is None:
        raise InputError("The trajectory has no frames, atoms or topology. Check the file.")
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


def from_file(path: Path, top: str | os.PathLike[str] | mdtraj.Topology | None) -> Stream:
    """Any file that mdtraj or ASE reads. The name's ending says which reads it."""
    name = path.name.lower()
    if isinstance(top, str | os.PathLike) and not os.path.isfile(top):
        raise InputError(f"There is no topology file {top}. Check the path.")
    if name.endswith(WITHOUT_TOPOLOGY) and top is None:
        raise InputError(f"{path} does not name its atoms. Give a topology (top= or --top).")
    # A crystal's CIF has the same ending as a protein's mmCIF, and other keys.
    is_crystal = name.endswith(".cif") and b"_atom_site." not in path.read_bytes()
    if top is not None or (name.endswith(WITH_TOPOLOGY) and not is_crystal):
        return from_mdtraj(_guarded(path, lambda: _read_with_mdtraj(path, top)))
    if name.endswith(MOLFILES):
        return from_records(_guarded(path, lambda: molfile_records(path)), str(path))
    if name.endswith((".gjf", ".com")):
        return from_atoms(_guarded(path, lambda: [read_gaussian_input(path)]))
    if name.endswith((".xyz", ".extxyz")):
        return from_atoms(_guarded(path, lambda: read_xyz(path)))
    return from_atoms(_guarded(path, lambda: ase.io.iread(path, do_not_split_by_at_sign=True)))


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


def _read_with_mdtraj(
    path: Path, top: str | os.PathLike[str] | mdtraj.Topology | None
) -> Iterator[mdtraj.Trajectory]:
    topology = top if top is None or hasattr(top, "atoms") else mdtraj.load_topology(os.fspath(top))
    options, ending = {} if top is None else {"top": topology}, path.suffix.lower()
    if path.name.lower().endswith((".pdb", ".pdb.gz")):
        yield from read_pdb(path, topology, CHUNK)
    elif ending in BINARY:
        with FormatRegistry.fileobjects[ending](str(path)) as file:
            while len(piece := file.read_as_traj(topology, n_frames=CHUNK)):
                yield piece
    # mdtraj's reader of chunks knows neither these formats nor endings in capitals.
    elif ending in (*RESTARTS, ".cif", ".pdbx") or ending != path.suffix:
        yield FormatRegistry.loaders[ending](str(path), **options)
    else:
        yield from mdtraj.iterload(str(path), CHUNK, **options)


def _guarded(path: Path, read: Callable[[], Iterable]) -> Iterator:
    """The readers raise nearly every kind of exception on a bad file."""
    try:
        yield from read()
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{path} could not be read ({reason_of(error)}). Check that it is complete, that "
            "its ending names its format, and that any topology belongs to it."
        ) from error
