"""From a user's input to the particles, names and coordinates that a simulation starts from."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, replace

import mdtraj
import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms
from ase.data import chemical_symbols

from nnpot.analysis.elements import settle_elements
from nnpot.analysis.formats import MOLFILES, Stream
from nnpot.analysis.library import read_entries
from nnpot.analysis.source import (
    Reading,
    Source,
    Top,
    choose_atoms,
    is_smiles,
    open_frames,
    open_source,
    open_stream,
)
from nnpot.analysis.subject import Subject, System
from nnpot.chemistry.electrons import agreed_charge, check_singlet
from nnpot.chemistry.graph import Graph
from nnpot.errors import InputError
from nnpot.models.model import Model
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
    source: Source, model: Model | None, select: str | None, record: str | None, charge: int | None
) -> Subject:
    """Whole molecules, taken out of any box and checked as the analysis checks them."""
    is_molfile = isinstance(source, str | os.PathLike) and str(source).lower().endswith(MOLFILES)
    if record is not None and not is_molfile:
        raise InputError("Only an SDF file has records. Leave out record.")
    entries = read_entries([str(source)]) if is_molfile else []
    if record is None and len(entries) < 2:
        subject = open_source(source, model, Reading(select=select, charge=charge))
    else:
        chosen = [entry for entry in entries if entry.name == record]
        chosen = chosen or [entry for k, entry in enumerate(entries, 1) if str(k) == record]
        if len(chosen) != 1 or select is not None:
            names = ", ".join(entry.name for entry in entries[:20])
            raise InputError(
                f"{source} has {len(entries)} records: {names}. Choose one, by its name or its "
                "number from 1, with --record (record= in Python) and no selection."
            )
        subject = chosen[0].open(model, charge)
    if len(subject.indices) > subject.n_own:
        raise InputError(f"{select!r} selects part of a molecule. Select whole molecules.")
    return subject


def all_neural(
    source: Source, model: Model | None, select: str | None, record: str | None, charge: int | None
) -> Start:
    """A start in which the model describes every atom."""
    is_text = isinstance(source, str | os.PathLike)
    has_orders = is_text and (str(source).lower().endswith(MOLFILES) or is_smiles(str(source)))
    if not (has_orders or select or record):
        return _as_given(open_frames(source, None)[1], model, charge)
    subject = read_molecule(source, model, select, record, charge)
    atoms, graph = subject.atoms(subject.first_frame()), subject.graph
    setup = Setup(graph, atoms.get_masses(), atoms.pbc, Region(subject.piece, subject.charge))
    topology = named_topology(graph, None if subject.stated is None else subject.stated.charges)
    return Start(setup, topology, atoms.positions, atoms.cell.array, subject.notes)


def read_region(
    source: Source, top: Top, select: str | None, model: Model | None, charge: int | None
) -> Region:
    """The selected atoms, or all, at their indices in the input."""
    if select is None and top is None:
        return all_neural(source, model, None, None, charge).setup.region
    if isinstance(source, str) and is_smiles(source):
        raise InputError("A selection needs the System's own order of atoms. Give its PDB file.")
    stream = open_frames(source, top)[1]
    atoms = stream.first
    atoms.numbers = settle_elements(atoms, stream.topology, {}, [])
    whole = System(Graph.from_atoms(atoms), np.arange(len(atoms)), atoms.pbc, stream.topology)
    chosen = choose_atoms(select or "all", whole)
    return find_region(whole.graph, chosen, model, charge, formal=stream.formal)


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


def _as_given(stream: Stream, model: Model | None, charge: int | None) -> Start:
    """With its cell, its masses and its fixed atoms. It need not consist of molecules."""
    atoms, notes = stream.first, list(stream.notes)
    check_singlet(atoms)
    atoms.numbers = settle_elements(atoms, stream.topology, {}, notes)
    graph, total = (
        Graph.from_atoms(atoms),
        agreed_charge({"its own": stream.charge, "given": charge}),
    )
    if model is not None and not atoms.pbc.any() and atoms.numbers.all():
        # Only this check of a molecule's shape finds a missing hydrogen or a wrong charge.
        checked = open_stream("", replace(stream, notes=[]), model, Reading(charge=charge))
        total, notes = checked.charge, list(dict.fromkeys(notes + checked.notes))
    region = find_region(graph, np.arange(len(atoms)), model, total, formal=stream.formal)
    if total is None:
        notes.append(f"The total charge, {region.charge}, was inferred from the bonds.")
    setup = Setup(graph, _masses(atoms), atoms.pbc, region)
    named = stream.topology and with_bonds(stream.topology, graph)
    start = Start(
        setup, named or named_topology(graph, None), atoms.positions, atoms.cell[:], notes
    )
    return start if atoms.pbc.any() else replace(start, cell=np.zeros((3, 3)))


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
