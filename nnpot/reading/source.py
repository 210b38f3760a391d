"""From what the user gave to the frames of the selected atoms, with their bonds and charge."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

import mdtraj
import numpy as np
from ase import Atoms
from rdkit import Chem

from nnpot.chemistry.caps import Piece, cut_out
from nnpot.chemistry.charge import check_charge, infer_charge
from nnpot.chemistry.completeness import check_complete, check_not_drawn
from nnpot.chemistry.electrons import agreed_charge
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.smiles import embed, parse_smiles
from nnpot.chemistry.template import apply_template
from nnpot.chemistry.whole import Unwrapper
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.reading import formats
from nnpot.reading.elements import settle_elements
from nnpot.reading.molfiles import MOLFILES, molfile_records, parse_molfile
from nnpot.reading.readers import from_file, guarded
from nnpot.reading.records import ending_of
from nnpot.reading.smiles_lists import LISTS, read_list
from nnpot.reading.subject import Frames, Subject, System
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_composition, check_contacts, check_elements
from nnpot.runtime.search import batch_pairs

Source: TypeAlias = str | os.PathLike[str] | mdtraj.Trajectory | Atoms | Sequence[Atoms]
Top: TypeAlias = str | os.PathLike[str] | mdtraj.Topology | None
MAX_ATOMS = 5000
FRAMES_FOR_CHARGE = 20
FEWEST_WATERS = 20
"""In a periodic box, so many are a solvent."""
MAX_FRAMES = 10_000_000
"""That are analysed. Each has a row in memory."""
# No SMILES ends in a dot and lower-case letters, except for aromatic atoms that close no ring.
FILE_ENDING = re.compile(r"\.([a-z][a-z]+[0-9]?|h5|(?i:xyz|pdb|sdf|mol2?|cif|smi|csv))$")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read an input. `nnpot.analyze` explains each setting."""

    top: Top = None
    select: str | None = None
    charge: int | None = None
    template: str | os.PathLike[str] | None = None
    elements: Mapping[str, str] = field(default_factory=dict)
    stride: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.stride, Integral) or self.stride < 1:
            raise InputError(f"The stride is {self.stride}. Give a whole number from 1.")


def open_source(source: Source, model: Model | None, reading: Reading | None = None) -> Subject:
    """Read the first frame, and check that `model`, if there is one, can describe it."""
    reading = reading or Reading()
    if isinstance(source, str) and is_smiles(source):
        return open_smiles(source, model, reading)
    if isinstance(source, str | os.PathLike) and ending_of(source) in LISTS:
        return open_smiles(_only_smiles(existing(source)), model, reading)
    return open_stream(*open_frames(source, reading.top), model, reading)


def open_smiles(smiles: str, model: Model | None, reading: Reading) -> Subject:
    """`open_source`, for text that is no file's name."""
    molecule = parse_smiles(smiles)
    check_composition(model, Graph.from_rdkit(molecule).numbers, Chem.GetFormalCharge(molecule))
    stream = replace(formats.from_atoms([embed(molecule)], molecule), built=True)
    return open_stream(smiles, stream, model, reading)


def open_stream(
    name: str, stream: formats.Stream, model: Model | None, reading: Reading
) -> Subject:
    """`open_source`, for an input that has been recognised."""
    _check_frames(stream.n_frames, reading.stride)
    first, notes, head = stream.first, list(stream.notes), next(stream.chunks)
    numbers = settle_elements(first, stream.topology, reading.elements, notes)
    real = np.flatnonzero(numbers) if stream.topology else np.arange(len(first))
    if stream.molecule is None and not first.pbc.any():
        check_not_drawn(numbers, first.positions)
    everything = _typical_graph(Atoms(numbers[real], pbc=first.pbc), head, real)
    system = System(everything, real, first.pbc, stream.topology)
    piece = _choose(system, reading.select, notes)
    indices, graph = real[piece.indices], piece.graph
    check_elements(model, graph.numbers, indices)

    chunks = _frames(system, piece, chain([head], stream.chunks), reading.stride)
    opening = next(chunks)
    alone = Batch.of_frames(graph.numbers, opening.positions[:1], 0)
    check_contacts(alone, batch_pairs(alone, alone.positions, 1.0), indices)
    sketch = stream.molecule if stream.built and piece.n_chosen == len(real) else None
    subject = Subject(name, system, piece, 0, chain([opening], chunks), sketch, notes)
    subject = _with_charge(subject, stream, reading, opening.positions[:FRAMES_FOR_CHARGE])
    check_composition(model, graph.numbers, subject.charge)
    return subject


def _with_charge(
    subject: Subject, stream: formats.Stream, reading: Reading, frames: np.ndarray
) -> Subject:
    """The subject with its total charge, and with any bond orders that were stated."""
    graph, indices, n_real = subject.graph, subject.indices, subject.piece.n_real
    template = stream.molecule if reading.template is None else _read_template(reading.template)
    covered, lewis = apply_template(graph, template or Chem.Mol())
    if reading.template is not None and not covered.any():
        raise InputError(
            f"The template has other atoms or bonds than the selection, which is "
            f"{subject.atoms(frames[0]).get_chemical_formula()}. Check its hydrogens and "
            "protonation, and select whole molecules."
        )
    is_all = n_real == len(subject.system.indices)
    stated = {"the input's own": stream.charge if is_all else None, "the one given": reading.charge}
    known, rest = int(lewis.charges.sum()), np.flatnonzero(~covered)
    if not len(rest):
        agreed_charge({**stated, "that of its bond orders": known})
        return replace(subject, charge=known, stated=lewis)

    unknown, frames, formal = graph.subset(rest), frames[:, rest], np.zeros(len(indices), dtype=int)
    if stream.formal is not None:
        formal[:n_real] = stream.formal[indices[:n_real]]
    total = agreed_charge(stated)
    if not subject.built:
        has_charge = total is not None or bool(formal.any())
        check_complete(unknown, frames[0], indices[rest], has_charge=has_charge)
    if total is None:
        total = known + infer_charge(unknown, indices[rest], formal=formal[rest], frames=frames)
        subject.notes.append(f"The total charge, {total}, was inferred from the bonds.")
    # Stated bond orders and formal charges are taken at their word.
    elif stream.molecule is None and not (formal.any() and formal.sum() == total):
        check_composition(None, graph.numbers, total)
        check_charge(unknown, total - known, frames)
    return replace(subject, charge=total)


def is_smiles(text: str) -> bool:
    """Whether the text is to be read as SMILES. A misspelt file name is not."""
    return not (os.path.isfile(text) or FILE_ENDING.search(text))


def existing(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that leads to no file."""
    if not os.path.isfile(path):
        cause = "is a folder" if os.path.isdir(path) else "does not exist"
        raise InputError(f"There is no file {path}: it {cause}. Check the path.")
    return Path(path)


def _only_smiles(path: Path) -> str:
    lines = list(guarded(path, lambda: read_list(path)))
    if len(lines) != 1:
        raise InputError(
            f"{path} is read as a list of SMILES, and has {len(lines):,} entries. Give one "
            "molecule, or give the list to nnpot rank."
        )
    return lines[0].smiles


def _check_frames(n_frames: int, stride: int) -> None:
    if n_frames > MAX_FRAMES * stride:
        raise InputError(
            f"The input has {n_frames:,} frames or more, and the limit is {MAX_FRAMES:,}. "
            "Skip some with a larger stride (stride= or --stride)."
        )


def _read_template(template: str | os.PathLike[str]) -> Chem.Mol:
    if isinstance(template, str) and is_smiles(template):
        return parse_smiles(template)
    if not (os.path.isfile(template) and ending_of(template) in MOLFILES):
        raise InputError(f"The template {template} is no SDF or MOL file. Give one, or SMILES.")
    records = []
    for record in guarded(template, lambda: molfile_records(Path(template))):
        with suppress(InputError):
            records.append(Chem.AddHs(parse_molfile(record)))
    if not records:
        raise InputError(f"The template {template} holds no valid molecule. Check the file.")
    return reduce(Chem.CombineMols, records)


def open_frames(source: Source, top: Top) -> tuple[str, formats.Stream]:
    """The name and the frames of any source but SMILES."""
    if isinstance(source, str | os.PathLike):
        top = existing(top) if isinstance(top, str | os.PathLike) else top
        return Path(source).name, from_file(existing(source), top)
    if isinstance(source, mdtraj.Trajectory):
        starts = range(0, len(source), formats.CHUNK)
        pieces = (source.slice(slice(k, k + formats.CHUNK), copy=False) for k in starts)
        stream = formats.from_mdtraj(pieces)
    elif isinstance(source, Iterable):
        stream = formats.from_atoms([source] if isinstance(source, Atoms) else source)
    else:
        raise InputError(f"A {type(source).__name__} is no input. Give SMILES, a file or Atoms.")
    n_frames = len(source) if isinstance(source, Sized) and not isinstance(source, Atoms) else 0
    return stream.first.get_chemical_formula(), replace(stream, n_frames=n_frames)


def _frames(
    system: System, piece: Piece, chunks: Iterable[formats.Chunk], stride: int
) -> Iterator[Frames]:
    unwrap, start = Unwrapper(piece.graph), 0
    for chunk in chunks:
        numbers = np.arange(start, start := start + len(chunk.positions))
        _check_frames(start, stride)
        if (wanted := numbers % stride == 0).any():
            chunk = chunk.rows(slice(wanted.argmax(), None, stride))
            whole = unwrap(*chunk.of(system.indices[piece.indices]), system.pbc)
            yield Frames(numbers[wanted], piece.capped(whole), chunk)


def _typical_graph(atoms: Atoms, head: formats.Chunk, real: np.ndarray) -> Graph:
    """The first frame's bonds, unless the next two agree on others."""
    positions, cells = head.rows(slice(3)).of(real)
    cells = np.nan_to_num(cells)

    def graph(frame: int) -> Graph:
        atoms.positions, atoms.cell = positions[frame], cells[frame]
        return Graph.from_atoms(atoms)

    boxed = cells.any(axis=(1, 2)).all() or not atoms.pbc.any()
    sound = len(positions) == 3 and np.isfinite(positions).all() and boxed
    if sound and np.array_equal((second := graph(1)).bonds, graph(2).bonds):
        return second
    return graph(0)


def _choose(system: System, select: str | None, notes: list[str]) -> Piece:
    graph = system.graph
    chosen = np.arange(len(graph.numbers))
    solute = np.flatnonzero(~graph.is_water & (graph.degrees > 0))
    if select is not None:
        chosen = choose_atoms(select, system)
    elif system.pbc.any() and graph.is_water.sum() >= 3 * FEWEST_WATERS and len(solute):
        # Cut out of its box, the water would be a droplet, whose surface has the strongest sites.
        chosen = solute
        notes.append("Water and single ions were left out. Select 'all' to keep them.")
    if len(chosen) > MAX_ATOMS:
        raise InputError(
            f"There are {len(chosen):,} atoms to analyse, and the limit is {MAX_ATOMS:,}. "
            "Choose a molecule with select= or --select, such as 'not water'."
        )
    piece = cut_out(graph, chosen)
    if len(piece.indices) > len(chosen):
        notes.append(
            f"The selection cuts bonds. {piece.n_real - len(chosen)} more atoms complete its "
            f"groups in the calculation, and {len(piece.holders)} hydrogens cap them."
        )
    return piece


def choose_atoms(select: str, system: System) -> np.ndarray:
    """The selected atoms, as indices into the system."""
    try:
        chosen = np.flatnonzero(np.isin(system.indices, system.topology.select(select)))
    except (ValueError, TypeError, SyntaxError, NameError, AttributeError, re.error):
        raise InputError(
            f"{select!r} is not a selection. Use mdtraj's syntax, such as 'resname LIG'."
        ) from None
    if not len(chosen):
        names = " ".join(sorted({residue.name for residue in system.topology.residues})[:30])
        raise InputError(f"{select!r} selects no atoms. Choose among the residues {names}.")
    return chosen
