"""The atoms under study, and the system that they were cut from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import mdtraj
import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from ase.geometry import complete_cell
from rdkit import Chem

from nnpot.chemistry.caps import Piece, cut_out
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import Lewis, lewis_structure
from nnpot.reading.formats import Chunk, plain_topology
from nnpot.runtime.batch import Batch


@dataclass(frozen=True, eq=False)
class System:
    """Every real atom of the input.

    Attributes
    ----------
    indices : [atoms]
        Where each stands in the input, which may hold virtual sites too.
    """

    graph: Graph
    indices: np.ndarray
    pbc: np.ndarray
    named: mdtraj.Topology | None = None

    @cached_property
    def topology(self) -> mdtraj.Topology:
        """The input's names, or else a residue for each molecule."""
        return self.named or plain_topology(self.graph)

    @cached_property
    def residue_of(self) -> np.ndarray:
        """[atoms] Indices into the topology's residues."""
        by_index = sorted(self.topology.atoms, key=lambda atom: atom.index)
        residues = np.array([atom.residue.index for atom in by_index])
        return residues if self.named is None else residues[self.indices]


class Frames(NamedTuple):
    """Consecutive frames: their `numbers` in the input, and the subject's `positions` in Å."""

    numbers: np.ndarray
    positions: np.ndarray
    everything: Chunk | None = None


class Snapshot(NamedTuple):
    """One frame: the subject's `positions`, and all the `system`'s, at the images nearest to it."""

    number: int
    positions: np.ndarray
    system: np.ndarray
    cell: np.ndarray


@dataclass(frozen=True, eq=False)
class Subject:
    """The selected atoms, made whole, and capped where the selection cuts a bond.

    Attributes
    ----------
    chunks
        To be read once.
    sketch
        The SMILES or drawing, if nnpot made the geometry. It may leave stereocentres open.
    stated
        Bond orders, if the input or a template gave them.
    """

    name: str
    system: System
    piece: Piece
    charge: int
    chunks: Iterator[Frames]
    sketch: Chem.Mol | None
    notes: list[str]
    stated: Lewis | None = None

    @property
    def built(self) -> bool:
        """Whether nnpot made the geometry."""
        return self.sketch is not None

    @property
    def graph(self) -> Graph:
        """The bonds. The first `n_own` atoms are the selected ones."""
        return self.piece.graph

    @property
    def n_own(self) -> int:
        """Atoms that were selected, and that results are given for."""
        return self.piece.n_chosen

    @cached_property
    def indices(self) -> np.ndarray:
        """[atoms] Where each atom stands in the user's input."""
        return self.system.indices[self.piece.indices]

    @cached_property
    def lewis(self) -> Lewis | None:
        """Bond orders and formal charges, if any fit."""
        return self.stated or lewis_structure(self.graph, self.charge, self.charge)

    def alone(self, graph: Graph, chunks: Iterable[np.ndarray]) -> Subject:
        """The same atoms with no surroundings, and other bonds and frames [frames, atoms, 3]."""

        def numbered() -> Iterator[Frames]:
            start = 0
            for positions in chunks:
                yield Frames(np.arange(start, start := start + len(positions)), positions)

        return replace(
            self,
            system=System(graph, self.indices, np.zeros(3, dtype=bool)),
            piece=cut_out(graph, np.arange(len(graph.numbers))),
            chunks=numbered(),
            stated=self.stated if np.array_equal(graph.bonds, self.graph.bonds) else None,
        )

    def without_frames(self) -> Subject:
        """What is worth keeping once they are read."""
        return replace(
            self.alone(self.graph, []),
            chunks=iter(()),
            piece=replace(self.piece, indices=np.arange(len(self.indices))),
        )

    def __getstate__(self) -> dict[str, object]:
        """Frames are a stream, and the surroundings can be large, so a copy has neither."""
        return vars(self.without_frames())

    def first_frame(self) -> np.ndarray:
        """[atoms, 3] It uses up `chunks`."""
        return next(self.chunks).positions[0]

    def snapshot(self, frames: Frames, row: int) -> Snapshot:
        """A copy of one of the frames."""
        own = frames.positions[row].copy()
        if frames.everything is None:
            return Snapshot(int(frames.numbers[row]), own, own, np.zeros((3, 3)))
        (positions,), (cell,) = frames.everything.rows([row]).of(self.system.indices)
        if self.system.pbc.any():
            cell, centre = complete_cell(cell), (own.min(axis=0) + own.max(axis=0)) / 2
            positions -= (
                self.system.pbc * ((positions - centre) @ np.linalg.inv(cell)).round() @ cell
            )
        positions[self.piece.indices[: self.piece.n_real]] = own[: self.piece.n_real]
        return Snapshot(int(frames.numbers[row]), own, positions.astype(np.float32), cell)

    def atoms(self, positions: np.ndarray) -> Atoms:
        """One frame as ASE has it."""
        return Atoms(self.graph.numbers, positions, info={"charge": self.charge})

    def batch(self, frames: np.ndarray) -> Batch:
        """The batch of `frames` [frames, atoms, 3]."""
        return Batch.of_frames(self.graph.numbers, frames, self.charge)

    def owns(self, atoms: Sequence[int]) -> bool:
        """Whether all these atoms were selected."""
        return max(atoms) < self.n_own

    def label(self, atoms: Iterable[int]) -> dict[str, str]:
        """The table columns that name these atoms."""
        ordered = sorted(atoms, key=self.indices.__getitem__)
        symbols = (chemical_symbols[self.graph.numbers[atom]] for atom in ordered)
        return {"atoms": " ".join(map(str, self.indices[ordered])), "elements": " ".join(symbols)}
