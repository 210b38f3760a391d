"""From a user's input to the particles, names and coordinates that a simulation starts from."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, replace

import mdtraj
import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms
from ase.data import atomic_masses, chemical_symbols

from nnpot.chemistry.electrons import agreed_charge, check_singlet
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import STATES
from nnpot.chemistry.whole import is_network
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.reading.elements import settle_elements
from nnpot.reading.formats import Stream
from nnpot.reading.library import Entry, read_entries
from nnpot.reading.molfiles import MOLFILES
from nnpot.reading.records import ending_of
from nnpot.reading.smiles_lists import LISTS
from nnpot.reading.source import (
    MAX_ATOMS,
    Reading,
    Source,
    choose_atoms,
    is_smiles,
    open_frames,
    open_source,
    open_stream,
)
from nnpot.reading.subject import Subject, System
from nnpot.runtime.region import Region, find_region
from nnpot.simulation.engines import Setup

LIGAND = "LIG"


@dataclass(frozen=True, eq=False)
class Start:
    """`positions` [particles, 3] and `cell` [3, 3] are in Å. `notes` say what was done to them."""

    setup: Setup
    topology: mdtraj.Topology
    positions: np.ndarray
    cell: np.ndarray
    notes: list[str]


def read_molecule(
    source: Source, model: Model | None, reading: Reading, record: str | None
) -> Subject:
    """Whole molecules, taken out of any box and checked as the analysis checks them."""
    entries = _records(source, reading)
    if record is not None and not entries:
        raise InputError("Only an SDF file or another library has records. Leave out record.")
    if record is None and len(entries) < 2:
        subject = open_source(source, model, reading)
    else:
        chosen = [entry for entry in entries if entry.name == record]
        chosen = chosen or [entry for k, entry in enumerate(entries, 1) if str(k) == record]
        if len(chosen) != 1 or reading.select is not None:
            names = ", ".join(entry.name for entry in entries[:20])
            raise InputError(
                f"{source} has {len(entries)} records: {names}. Choose one, by its name or its "
                "number from 1, with --record (record= in Python) and no selection."
            )
        subject = chosen[0].open(model, reading)
    if len(subject.indices) > subject.n_own:
        raise InputError(f"{reading.select!r} selects part of a molecule. Select whole molecules.")
    given = given_atoms(source, reading)
    if given is not None and (given.constraints or _has_isotopes(given)):
        raise InputError(
            "The input has constraints or masses of its own, which are kept only when it is "
            "simulated whole and alone. Remove them."
        )
    if subject.system.pbc.any():
        subject.notes.append("The molecule was taken out of its box.")
    return subject


def given_atoms(source: Source, reading: Reading) -> Atoms | None:
    """The first frame with all that ASE knows of it, unless it has bond orders or is a library."""
    if _has_orders(source) or len(_records(source, reading)) > 1:
        return None
    return open_frames(source, reading.top)[1].first


def all_neural(source: Source, model: Model | None, reading: Reading, record: str | None) -> Start:
    """A start in which the model describes every atom."""
    if _has_orders(source) or reading.select or record or len(_records(source, reading)) > 1:
        subject = read_molecule(source, model, reading, record)
        atoms, graph = subject.atoms(subject.first_frame()), subject.graph
        region = find_region(graph, np.arange(len(atoms)), model, subject.charge)
        setup = Setup(graph, atoms.get_masses(), atoms.pbc, region)
        topology = named_topology(graph, None if subject.stated is None else subject.stated.charges)
        return Start(setup, topology, atoms.positions, atoms.cell.array, subject.notes)
    # With its cell, its masses and its fixed atoms. It need not consist of molecules.
    stream = open_frames(source, reading.top)[1]
    graph, region, notes = _region_in(stream, model, reading)
    atoms, named = stream.first, stream.topology and with_bonds(stream.topology, graph)
    atoms.numbers = graph.numbers
    setup, cell = Setup(graph, _masses(atoms), atoms.pbc, region), atoms.cell[:] * atoms.pbc.any()
    return Start(setup, named or named_topology(graph, None), atoms.positions, cell, notes)


def read_region(
    source: Source, model: Model | None, reading: Reading, record: str | None
) -> Region:
    """The selected atoms, or all, at their indices in the input."""
    if reading.select is None or record is not None:
        return all_neural(source, model, reading, record).setup.region
    if isinstance(source, str) and is_smiles(source):
        raise InputError("A selection needs the System's own order of atoms. Give its PDB file.")
    return _region_in(open_frames(source, reading.top)[1], model, reading)[1]


def named_topology(
    graph: Graph, formal: np.ndarray | None, *, one_residue: bool = False
) -> mdtraj.Topology:
    """A residue for each molecule, or one for all if their atoms are mingled."""
    topology, fragments = mdtraj.Topology(), graph.fragments
    if one_residue or any(np.ptp(fragment) >= len(fragment) for fragment in fragments):
        fragments = [np.arange(len(graph.numbers))]
    chain = topology.add_chain()
    for number, fragment in enumerate(fragments, 1):
        is_water = not one_residue and len(fragment) == 3 and graph.is_water[fragment].all()
        residue = topology.add_residue("HOH" if is_water else LIGAND, chain, resSeq=number)
        counts: Counter[str] = Counter()
        for atom in fragment:
            counts[symbol := chemical_symbols[graph.numbers[atom]]] += 1
            name = "O" if is_water and symbol == "O" else f"{symbol}{counts[symbol]}"
            element = mdtraj.element.Element.getByAtomicNumber(graph.numbers[atom])
            own = None if formal is None else int(formal[atom]) or None
            topology.add_atom(name, element, residue, formal_charge=own)
    return with_bonds(topology, graph)


def with_bonds(topology: mdtraj.Topology, graph: Graph) -> mdtraj.Topology:
    """A copy with the graph's elements and bonds, and no serial numbers to mislead a PDB writer."""
    copy = mdtraj.Topology()
    for chain in topology.chains:
        own = copy.add_chain(chain.chain_id)
        for residue in chain.residues:
            added = copy.add_residue(residue.name, own, resSeq=residue.resSeq)
            for atom in residue.atoms:
                element = mdtraj.element.Element.getByAtomicNumber(graph.numbers[copy.n_atoms])
                copy.add_atom(atom.name, element, added, formal_charge=atom.formal_charge)
    for first, second in graph.bonds[graph.numbers[graph.bonds].all(axis=1)].tolist():
        copy.add_bond(copy.atom(first), copy.atom(second))
    return copy


def _region_in(
    stream: Stream, model: Model | None, reading: Reading
) -> tuple[Graph, Region, list[str]]:
    """The bonds of all the stream's atoms, the region of the selected ones, and notes."""
    atoms, notes = stream.first, list(stream.notes)
    check_singlet(atoms)
    numbers = settle_elements(atoms, stream.topology, reading.elements, notes)
    graph = Graph.from_atoms(Atoms(numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc))
    chosen = np.arange(len(atoms))
    if reading.select is not None:
        chosen = choose_atoms(reading.select, System(graph, chosen, atoms.pbc, stream.topology))
    own = stream.charge if len(chosen) == len(atoms) else None
    total = agreed_charge({"the input's own": own, "the one given": reading.charge})
    is_crystal = (
        atoms.pbc.any()
        and len(chosen) == len(atoms)
        and (not np.isin(numbers, [*STATES]).all() or is_network(atoms, graph))
    )
    is_whole = numbers[chosen].all() and not len(graph.bonds_leaving(chosen))
    if is_crystal:
        total = total or 0
    # Only the analysis's checks of a molecule's shape find a missing hydrogen or a wrong charge.
    # Another model may be meant for what they would refuse.
    elif is_whole and len(chosen) <= MAX_ATOMS and (model is not None or total is None):
        checked = open_stream("", stream, model, replace(reading, select=reading.select or "all"))
        total, notes = checked.charge, checked.notes
    region = find_region(graph, chosen, model, total, formal=stream.formal)
    if total is None:
        notes.append(f"The total charge, {region.charge}, was inferred from the bonds.")
    return graph, region, notes


def _records(source: Source, reading: Reading) -> list[Entry]:
    if not isinstance(source, str | os.PathLike) or reading.top is not None:
        return []
    return [entry for entry in read_entries([source]) if entry.place]


def _has_orders(source: Source) -> bool:
    if isinstance(source, str) and is_smiles(source):
        return True
    return isinstance(source, str | os.PathLike) and ending_of(source) in (*MOLFILES, *LISTS)


def _has_isotopes(atoms: Atoms) -> bool:
    return not np.allclose(atoms.get_masses(), atomic_masses[atoms.numbers], atol=0.05)


def _masses(atoms: Atoms) -> np.ndarray:
    masses = atoms.get_masses()
    for constraint in atoms.constraints:
        if not isinstance(constraint, FixAtoms):
            raise InputError(
                f"Of ASE's constraints only FixAtoms is kept, and not {type(constraint).__name__}. "
                "Remove it, or run ASE's own dynamics with the calculator."
            )
        masses[constraint.index] = 0.0
    return masses
