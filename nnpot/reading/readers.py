"""Which reader a file gets, and one message for all that readers raise."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

import ase.io
import mdtraj

from nnpot.errors import InputError, reason_of
from nnpot.reading import formats
from nnpot.reading.binary import BINARY, RESTARTS, count_frames, plainly_named, read_pieces
from nnpot.reading.formats import Stream, from_atoms, from_mdtraj, from_molecules
from nnpot.reading.gro import gro_frame, gro_names, gro_records
from nnpot.reading.mol2 import mol2_charge, mol2_frame, mol2_names, mol2_records
from nnpot.reading.molfiles import MOLFILES, molfile_records, parse_molfile
from nnpot.reading.named import NamedFormat
from nnpot.reading.pdb import pdb_frame, pdb_names, pdb_records
from nnpot.reading.records import Record, ending_of
from nnpot.reading.smiles_lists import LISTS
from nnpot.reading.text_formats import parse_xyz, read_gaussian_input, xyz_records

RECORDS: dict[str, Callable[[Path], Iterator[Record]]] = {
    **dict.fromkeys(MOLFILES, molfile_records),
    **dict.fromkeys((".xyz", ".extxyz"), xyz_records),
    **dict.fromkeys((".pdb", ".ent"), pdb_records),
    ".gro": gro_records,
    ".mol2": mol2_records,
}
NAMED = {
    **dict.fromkeys((".pdb", ".ent"), NamedFormat(pdb_names, pdb_frame)),
    ".gro": NamedFormat(gro_names, gro_frame),
    ".mol2": NamedFormat(mol2_names, mol2_frame),
}
WITH_TOPOLOGY = (".h5", ".lh5", ".cif", ".pdbx", ".arc", ".gsd")
WITHOUT_TOPOLOGY = (*BINARY, *RESTARTS, ".dtr", ".lammpstrj", ".mdcrd", ".crd")
T = TypeVar("T")


def from_file(path: Path, top: Path | mdtraj.Topology | None) -> Stream:
    """Any file of structures. The name's ending says what reads it."""
    ending = ending_of(path)
    if ending in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a workbook. Save its sheet as CSV, in UTF-8.")
    if ending in LISTS:
        raise InputError(f"{path} is read as a list of SMILES. Give a file of coordinates.")
    if ending in WITHOUT_TOPOLOGY and top is None:
        raise InputError(f"{path} does not name its atoms. Give a topology (top= or --top).")
    if ending in MOLFILES and top is not None:
        raise InputError(f"{path} has its own atoms and bonds. Leave out the topology.")
    topology = _read_topology(top) if isinstance(top, Path) else top
    if ending in NAMED or (ending in RECORDS and top is None):
        return from_records(path, ending, RECORDS[ending](path), topology)
    # A crystal's CIF has the same ending as a protein's mmCIF, and other keys.
    is_crystal = ending == ".cif" and b"_atom_site." not in path.read_bytes()
    if top is not None or (ending in WITH_TOPOLOGY and not is_crystal):
        stream = from_mdtraj(guarded(path, lambda: read_pieces(path, topology, formats.CHUNK)))
        with _reading(path):
            return replace(stream, n_frames=count_frames(path))
    if ending in (".gjf", ".com"):
        return from_atoms(guarded(path, lambda: [read_gaussian_input(path)]))
    return from_atoms(guarded(path, lambda: ase.io.iread(path, do_not_split_by_at_sign=True)))


def from_records(
    name: object, ending: str, records: Iterable[Record], top: mdtraj.Topology | None
) -> Stream:
    """Records that are the frames of one trajectory. `name` stands for them in messages."""
    remaining = guarded(name, lambda: records)
    if (head := next(remaining, None)) is None:
        raise InputError(f"{name} holds no atoms. Check it, and that its ending names its format.")
    records = chain([head], remaining)
    if ending in MOLFILES:
        return from_molecules(guarded(name, lambda: map(parse_molfile, records)))
    if ending not in NAMED:
        return from_atoms(guarded(name, lambda: map(parse_xyz, records)))
    stream = from_mdtraj(guarded(name, lambda: NAMED[ending].pieces(records, top, formats.CHUNK)))
    with _reading(name):
        return replace(stream, charge=mol2_charge(head)) if ending == ".mol2" else stream


def guarded(name: object, read: Callable[[], Iterable[T]]) -> Iterator[T]:
    """What `read` gives, or an `InputError` about the file `name`."""
    with _reading(name):
        yield from read()


def _read_topology(path: Path) -> mdtraj.Topology:
    if (ending := ending_of(path)) in NAMED:
        for record in guarded(path, lambda: RECORDS[ending](path)):
            return from_records(path, ending, [record], None).topology
    with _reading(path), plainly_named(path) as name:
        return mdtraj.load_topology(name)


@contextmanager
def _reading(name: object) -> Iterator[None]:
    """The readers raise nearly every kind of exception on a bad file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} could not be read ({reason_of(error)}). Check that it is complete, that "
            "its ending names its format, and that any topology belongs to it."
        ) from error
