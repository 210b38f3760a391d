"""The residues around a selection: in the calculation with it, and one by one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from ase import Atoms
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from nnpot.analysis.results import RESIDUE_COLUMNS
from nnpot.analysis.statistics import sampling_error
from nnpot.analysis.targets import joined
from nnpot.chemistry.caps import Piece, cut_out
from nnpot.chemistry.charge import likeliest
from nnpot.chemistry.completeness import check_complete
from nnpot.chemistry.whole import LONGEST_BOND, Unwrapper
from nnpot.errors import InputError
from nnpot.reading.subject import Snapshot, Subject
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.units import KCAL_PER_MOL_PER_EV

LONGEST_REACH = 8.0
"""Å."""


class Pocket:
    """The whole residues that have an atom within `reach` Å of the subject, frame by frame."""

    def __init__(self, engine: Engine, subject: Subject, reach: float) -> None:
        if not 0 < reach <= LONGEST_REACH:
            raise InputError(f"around is {reach}. Give a distance of up to {LONGEST_REACH:g} Å.")
        self._engine, self._subject, self._reach = engine, subject, reach
        self._system, residue_of = subject.system, subject.system.residue_of
        order = np.argsort(residue_of, kind="stable")
        self._atoms_of = np.split(order, np.cumsum(np.bincount(residue_of))[:-1])
        self._inside = subject.piece.indices[: subject.piece.n_real]
        self._formal = np.zeros(len(residue_of), dtype=int)
        self._pieces: dict[int, Piece] = {}
        self._unknown: set[int] = set()
        self._joined = lru_cache(maxsize=16)(self._join)
        self._bonded: list[str] = []
        self._left_out: dict[str, None] = {}

    def structure(self, frame: Snapshot) -> Atoms:
        """The selected atoms, then the rest. The farthest ions give way to the charge range."""
        residues, (lowest, highest) = self._near(frame), self._engine.model.charge_range
        while True:
            piece = self._joined(tuple(sorted(residues)))
            added = np.setdiff1d(piece.indices[: piece.n_real], self._inside)
            charge = self._subject.charge + int(self._formal[added].sum())
            if lowest <= charge <= highest:
                return self._placed(piece, frame, charge)
            ions = [r for r in residues if self._charge(self._pieces[r]) * charge > 0] or residues
            residues.remove(ions[-1])
            self._left_out[f"{self._name(ions[-1])} (to keep the charge in range)"] = None

    def interactions(self, frames: Sequence[Snapshot]) -> pd.DataFrame:
        """Each capped residue's interaction energy with the subject, and that of all near water."""
        near = [self._near(frame) for frame in frames]
        is_water = self._system.graph.is_water
        waters = [[r for r in own if is_water[self._atoms_of[r]].all()] for own in near]
        others = sorted({r for own in near for r in own} - {r for own in waters for r in own})
        rows = []
        for residue in others:
            if np.isin(self._pieces[residue].indices, self._inside).any():
                self._bonded.append(self._name(residue))
            else:
                energies = self._own_energies(residue, frames)
                rows.append(
                    (residue, self._name(residue), self._charge(self._pieces[residue]), energies)
                )
        if any(waters):
            pairs = [
                (frame, self._pieces[r])
                for frame, own in zip(frames, waters, strict=True)
                for r in own
            ]
            owner = np.repeat(np.arange(len(frames)), [len(own) for own in waters])
            rows.append((-1, "water", 0, np.bincount(owner, self._energies(pairs), len(frames))))
        table = [(*row, e.mean(), sampling_error(e[:, None])[0], len(e)) for *row, e in rows]
        table = pd.DataFrame(table, columns=RESIDUE_COLUMNS)
        return table.sort_values("energy", ignore_index=True)

    def notes(self) -> list[str]:
        """What was in the calculation, and what could not be."""
        notes = [
            f"Rings and relevance were computed with the capped residues within {self._reach:g} Å. "
            "Site scores are for the selection alone."
        ]
        if self._left_out:
            notes.append(f"Left out of some frames' surroundings: {', '.join(self._left_out)}.")
        if self._bonded:
            notes.append(
                f"Too closely bonded for an interaction energy: {', '.join(self._bonded)}."
            )
        return notes

    def _near(self, frame: Snapshot) -> list[int]:
        """The residues that the model covers, nearest first."""
        own = frame.positions[: self._subject.n_own]
        offsets = np.abs(frame.system - own.mean(axis=0))
        box = np.flatnonzero((offsets < np.ptp(own, axis=0) + self._reach).all(axis=1))
        box = np.setdiff1d(box, self._subject.piece.indices[: self._subject.n_own])
        distances = KDTree(own).query(frame.system[box])[0]
        atoms = box[np.argsort(distances)][: (distances <= self._reach).sum()]
        residues = dict.fromkeys(self._system.residue_of[atoms].tolist())
        return [residue for residue in residues if self._is_known(residue, frame)]

    def _is_known(self, residue: int, frame: Snapshot) -> bool:
        """Whether the model covers a residue. The first call caps it and finds its charges."""
        if residue not in self._pieces and residue not in self._unknown:
            piece = cut_out(self._system.graph, self._atoms_of[residue])
            covered = np.isin(piece.graph.numbers, self._engine.model.elements).all()
            if covered:
                positions = self._placed(piece, frame, 0).positions
                check_complete(piece.graph, positions, self._system.indices[piece.indices])
            if covered and (lewis := likeliest(piece.graph)) is not None:
                self._formal[piece.indices[: piece.n_real]] = lewis.charges[: piece.n_real]
                self._pieces[residue] = piece
            else:
                self._unknown.add(residue)
                self._left_out[f"{self._name(residue)} (which the model does not cover)"] = None
        return residue in self._pieces

    def _join(self, residues: tuple[int, ...]) -> Piece:
        own = self._subject.piece.indices[: self._subject.n_own]
        others = np.concatenate([own[:0], *(self._atoms_of[residue] for residue in residues)])
        return cut_out(self._system.graph, np.r_[own, np.setdiff1d(others, own)])

    def _placed(self, piece: Piece, frame: Snapshot, charge: int) -> Atoms:
        """The piece in one frame, joined where the edge of the box runs through it."""
        positions = frame.system[piece.indices].astype(float)
        if (piece.graph.lengths(positions) > LONGEST_BOND).any():
            positions = Unwrapper(piece.graph)(positions[None], frame.cell[None], self._system.pbc)[
                0
            ]
        return Atoms(piece.graph.numbers, piece.capped(positions), info={"charge": charge})

    def _own_energies(self, residue: int, frames: Sequence[Snapshot]) -> np.ndarray:
        """[frames] kcal/mol. An amide counts for that one of its two residues which is nearer."""
        piece, graph = self._pieces[residue], self._system.graph
        energies = self._energies([(frame, piece) for frame in frames])
        borrowed = piece.indices[piece.n_chosen : piece.n_real]
        for part in graph.subset(borrowed).fragments if len(borrowed) else ():
            shared = cut_out(graph, borrowed[part])
            gaps = [
                cdist(
                    frame.system[shared.indices[: shared.n_real]],
                    frame.positions[: self._subject.n_own],
                ).min(axis=1)
                for frame in frames
            ]
            if len(rows := np.flatnonzero(np.argmin(gaps, axis=1) < shared.n_chosen)):
                energies[rows] -= self._energies([(frames[row], shared) for row in rows.tolist()])
        return energies

    def _energies(self, pairs: Sequence[tuple[Snapshot, Piece]]) -> np.ndarray:
        """[pairs] kcal/mol."""
        lowest, highest = self._engine.model.charge_range
        structures = []
        for frame, piece in pairs:
            own = self._subject.atoms(frame.positions)
            other = self._placed(piece, frame, self._charge(piece))
            structures.append((joined(own, other), own, other))
        batch = Batch.from_atoms(
            [atoms for kind in zip(*structures, strict=True) for atoms in kind]
        )
        if not lowest <= batch.charge.min() <= batch.charge.max() <= highest:
            return np.full(len(pairs), np.nan)
        both, own, other = self._engine(batch).energy.reshape(3, -1)
        return KCAL_PER_MOL_PER_EV * (both - own - other)

    def _charge(self, piece: Piece) -> int:
        return int(self._formal[piece.indices[: piece.n_real]].sum())

    def _name(self, residue: int) -> str:
        return str(self._system.topology.residue(residue))
