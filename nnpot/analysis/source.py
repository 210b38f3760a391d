"""From what the user gave to the frames of whole molecules, with their bonds and charge."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import mdtraj
import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from rdkit import Chem

from nnpot.analysis import formats
from nnpot.chemistry.charge import infer_charge
from nnpot.chemistry.completeness import check_complete
from nnpot.chemistry.electrons import agreed_charge
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.smiles import embed, parse_smiles
from nnpot.chemistry.whole import Unwrapper
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_composition, check_contacts, check_elements
from nnpot.runtime.search import batch_pairs

Source: TypeAlias = str | os.PathLike[str] | mdtraj.Trajectory | Atoms | Sequence[Atoms]
Top: TypeAlias = str | os.PathLike[str] | mdtraj.Topology | None
MAX_ATOMS = 5000
FEWEST_WATERS = 20
"""In a periodic box, so many are a solvent."""
MAX_SMILES_ATOMS = 500
"""With hydrogens. Building a conformer takes minutes beyond it."""
# No SMILES ends in a dot and lower-case letters, except for aromatic atoms that close no ring.
FILE_ENDING = re.compile(r"\.([a-z][a-z]+[0-9]?|h5|XYZ|PDB|SDF|MOL2?)$")


@dataclass(frozen=True, eq=False)
class Subject:
    """The atoms under study, cut out of any box.

    Attributes
    ----------
    indices : [atoms]
        Where each atom stands in the user's input.
    chunks
        Positions [frames, atoms, 3] in Å, to be read once.
    built
        Whether nnpot made the geometry, from SMILES.
    """

    name: str
    graph: Graph
    charge: int
    indices: np.ndarray
    chunks: Iterator[np.ndarray]
    built: bool
    notes: list[str]

    def atoms(self, positions: np.ndarray) -> Atoms:
        """One frame as ASE has it."""
        return Atoms(self.graph.numbers, positions, info={"charge": self.charge})

    def batch(self, frames: np.ndarray) -> Batch:
        """The batch of `frames` [frames, atoms, 3]."""
        n_frames, n_atoms, _ = frames.shape
        sizes, charges = np.full(n_frames, n_atoms), np.full(n_frames, self.charge)
        numbers = np.tile(self.graph.numbers, n_frames)
        return Batch.of_molecules(numbers, frames.reshape(-1, 3), sizes, charges)

    def label(self, atoms: Sequence[int]) -> dict[str, str]:
        """The table columns that name these atoms."""
        ordered = sorted(atoms, key=self.indices.__getitem__)
        symbols = (chemical_symbols[self.graph.numbers[atom]] for atom in ordered)
        return {"atoms": " ".join(map(str, self.indices[ordered])), "elements": " ".join(symbols)}


def open_source(
    source: Source,
    model: Model | None,
    *,
    top: Top = None,
    select: str | None = None,
    charge: int | None = None,
) -> Subject:
    """Read the first frame, and check that `model`, if there is one, can describe it."""
    built = isinstance(source, str) and not (os.path.isfile(source) or FILE_ENDING.search(source))
    name, stream = (str(source), _build(str(source), model)) if built else _open(source, top)
    first, notes = stream.first, list(stream.notes)
    real = _real_atoms(stream)
    head = next(stream.chunks)
    everything = _typical_graph(first[real], head, real)
    chosen = np.arange(len(real))
    if select is not None:
        chosen = _select(select, stream, real, everything)
    elif first.pbc.any() and len(solute := _solute(everything)):
        chosen = solute
        notes.append("Water and single ions were left out. Select 'all' to keep them.")
    _check_size(len(chosen))
    indices, graph = real[chosen], everything.subset(chosen)
    check_elements(model, graph.numbers, indices)

    unwrap = Unwrapper(graph)
    chunks = (unwrap(*c.of(indices), first.pbc) for c in chain([head], stream.chunks))
    opening = next(chunks)
    alone = Batch.from_atoms([Atoms(graph.numbers, opening[0])])
    check_contacts(alone, batch_pairs(alone, alone.positions, 1.0), indices)
    if not built:
        check_complete(graph, opening[0], indices)
    if first.pbc.any() or len(chosen) < len(real):
        notes.append("The atoms were analysed alone, without surroundings or periodic images.")

    stated = stream.charge if len(chosen) == len(real) else None
    total = agreed_charge({"the input's own": stated, "the one given": charge})
    if total is None:
        formal = None if stream.formal is None else stream.formal[indices]
        total = infer_charge(graph, indices, formal=formal, frames=opening)
        notes.append(f"The total charge, {total}, was inferred from the bonds.")
    check_composition(model, graph.numbers, total)
    return Subject(name, graph, total, indices, chain([opening], chunks), built, notes)


def _build(smiles: str, model: Model | None) -> formats.Stream:
    molecule = parse_smiles(smiles)
    numbers = np.array([atom.GetAtomicNum() for atom in molecule.GetAtoms()])
    if len(numbers) > MAX_SMILES_ATOMS:
        raise InputError(
            f"The SMILES has {len(numbers):,} atoms, and the limit is {MAX_SMILES_ATOMS}. "
            "Give a 3D structure file instead."
        )
    check_composition(model, numbers, Chem.GetFormalCharge(molecule))
    return formats.from_atoms([embed(molecule)])


def _open(source: Source, top: Top) -> tuple[str, formats.Stream]:
    if isinstance(source, str | os.PathLike):
        if not os.path.isfile(source):
            raise InputError(f"There is no file {source}. Check the path.")
        return Path(source).name, formats.from_file(Path(source), top)
    if isinstance(source, mdtraj.Trajectory):
        starts = range(0, len(source), formats.CHUNK)
        pieces = (source.slice(slice(k, k + formats.CHUNK), copy=False) for k in starts)
        stream = formats.from_mdtraj(pieces)
    elif isinstance(source, Iterable):
        stream = formats.from_atoms([source] if isinstance(source, Atoms) else source)
    else:
        raise InputError(f"A {type(source).__name__} is no input. Give SMILES, a file or Atoms.")
    return stream.first.get_chemical_formula(), stream


def _typical_graph(first: Atoms, head: formats.Chunk, real: np.ndarray) -> Graph:
    """The first frame's bonds, unless two later frames agree on others."""
    graphs = [Graph.from_atoms(first)]
    if len(head.positions) > 2:
        for frame in (len(head.positions) // 2, -1):
            positions, cell = formats.Chunk(
                head.positions[[frame]], head.cells[[frame]], head.unit
            ).of(real)
            if not np.isfinite(positions).all() or (first.pbc.any() and not cell.any()):
                return graphs[0]
            graphs.append(
                Graph.from_atoms(Atoms(first.numbers, positions[0], cell=cell[0], pbc=first.pbc))
            )
        if np.array_equal(graphs[1].bonds, graphs[2].bonds):
            return graphs[1]
    return graphs[0]


def _real_atoms(stream: formats.Stream) -> np.ndarray:
    """All but the extra sites of water. Elsewhere, no element may mean one that went unread."""
    if stream.topology is None:
        return np.arange(len(stream.first))
    for index in np.flatnonzero(stream.first.numbers == 0):
        if not (atom := stream.topology.atom(index)).residue.is_water:
            raise InputError(
                f"Atom {index} ({atom}) has no element. State the elements in the topology, and "
                "remove virtual sites other than water's."
            )
    return np.flatnonzero(stream.first.numbers)


def _solute(graph: Graph) -> np.ndarray:
    """The atoms that are dissolved in a box of water, or none if it is no such thing.

    Cut out of its box, the water would be a droplet, whose surface holds all the strongest sites.
    """
    hydrogens = np.bincount(
        graph.bonds.ravel(), graph.numbers[graph.bonds[:, ::-1].ravel()] == 1, len(graph.numbers)
    )
    oxygens = np.flatnonzero((graph.numbers == 8) & (hydrogens == 2) & (graph.degrees == 2))
    solvent = graph.degrees == 0
    solvent[graph.bonds[np.isin(graph.bonds, oxygens).any(axis=1)]] = True
    return np.flatnonzero(~solvent & (len(oxygens) >= FEWEST_WATERS))


def _select(select: str, stream: formats.Stream, real: np.ndarray, graph: Graph) -> np.ndarray:
    """The selected atoms, as positions in `real`."""
    topology = stream.topology or formats.plain_topology(graph.numbers, graph.fragments)
    try:
        chosen = np.flatnonzero(np.isin(real, topology.select(select)))
    except (ValueError, TypeError, SyntaxError, NameError, AttributeError, re.error):
        raise InputError(
            f"{select!r} is not a selection. Use mdtraj's syntax, such as 'resname LIG'."
        ) from None
    if not len(chosen):
        names = " ".join(sorted({residue.name for residue in topology.residues})[:30])
        raise InputError(f"{select!r} selects no atoms. Choose among the residues {names}.")
    for inside, outside in real[graph.bonds_leaving(chosen)]:
        raise InputError(
            f"{select!r} cuts the bond between atoms {inside} ({topology.atom(inside)}) and "
            f"{outside} ({topology.atom(outside)}). Select whole molecules."
        )
    return chosen


def _check_size(n_atoms: int) -> None:
    if n_atoms > MAX_ATOMS:
        raise InputError(
            f"There are {n_atoms:,} atoms to analyse, and the limit is {MAX_ATOMS:,}. "
            "Choose a molecule with select= or --select, such as 'not water'."
        )
