"""One pass over the trajectory, for everything that is measured on every frame."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from ase.data import covalent_radii

from nnpot.analysis.relevance import propagate
from nnpot.analysis.rings import RingScorer
from nnpot.analysis.source import Subject
from nnpot.dynamics.point_charge import ChargeSite, charge_binding
from nnpot.errors import InputError, SimulationError
from nnpot.runtime.engine import Engine
from nnpot.runtime.search import batch_pairs

ATOMS_PER_PASS = 500
KEPT_FRAMES = 64
FORMED_WITHIN, BROKEN_BEYOND = 0.15, 0.5
"""Å beyond the covalent radii. Between the two, a pair stays what it was in the first frame."""


@dataclass(frozen=True, eq=False)
class Scan:
    """Values of the frames that have the bonds of the first. Energies are in eV.

    Attributes
    ----------
    frame, energy, energy_std : [frames]
    force_std, least_certain : [frames]
        The largest force uncertainty, in eV/Å, and the index in the input of the atom that has it.
    relevance, charges : [frames, atoms]
    rings : [frames, rings]
    charge_sites : [frames, sites]
    kept
        Positions by frame number: between half of `KEPT_FRAMES` and all of it, evenly spaced.
    n_read
        All frames, those with other bonds too.
    """

    frame: np.ndarray
    energy: np.ndarray
    energy_std: np.ndarray
    force_std: np.ndarray
    least_certain: np.ndarray
    relevance: np.ndarray
    charges: np.ndarray
    rings: np.ndarray
    charge_sites: np.ndarray
    kept: dict[int, np.ndarray]
    n_read: int


def scan(
    engine: Engine,
    subject: Subject,
    scorer: RingScorer,
    sites: Sequence[ChargeSite],
    advance: Callable[[int], None],
) -> Scan:
    """Read the subject's frames to their end. `advance` is told how many are done."""
    columns: dict[str, list[np.ndarray]] = defaultdict(list)
    kept: dict[int, np.ndarray] = {}
    n_read, n_used, stride = 0, 0, 1
    for chunk in subject.chunks:
        if not np.isfinite(chunk).all():
            frame, atom, _ = np.argwhere(~np.isfinite(chunk))[0]
            raise InputError(
                f"In frame {n_read + frame}, atom {subject.indices[atom]} has a coordinate that is "
                "not a number. The simulation may have blown up; analyse the frames before it."
            )
        intact = np.flatnonzero(_same_bonds(subject, chunk))
        if len(intact):
            frames, per_pass = chunk[intact], max(1, ATOMS_PER_PASS // chunk.shape[1])
            groups = np.split(frames, range(per_pass, len(frames), per_pass))
            measured = [_measure(engine, subject, scorer, group) for group in groups]
            for name in measured[0]:
                columns[name].append(np.concatenate([values[name] for values in measured]))
            charges = columns["charges"][-1]
            binding = [charge_binding(subject.graph, site, frames, charges) for site in sites]
            columns["charge_sites"].append(np.reshape(binding, (len(sites), len(frames))).T)
            columns["frame"].append(n_read + intact)
        for row in intact:
            if n_used % stride == 0:
                kept[n_read + int(row)] = chunk[row].copy()
            if len(kept) > KEPT_FRAMES:
                kept, stride = dict(list(kept.items())[::2]), 2 * stride
            n_used += 1
        n_read += len(chunk)
        advance(n_read)
    if not n_used:
        raise SimulationError(
            "The molecule reacted before the first frame. Use a lower temperature."
        )
    joined = {name: np.concatenate(values) for name, values in columns.items()}
    return Scan(**joined, kept=kept, n_read=n_read)


def _same_bonds(subject: Subject, frames: np.ndarray) -> np.ndarray:
    """[frames] Whether no bond has clearly broken, and none has clearly formed."""
    graph, batch = subject.graph, subject.batch(frames)
    radii, n_atoms = covalent_radii[graph.numbers], len(graph.numbers)
    vectors = frames[:, graph.bonds[:, 1]] - frames[:, graph.bonds[:, 0]]
    longest = radii[graph.bonds].sum(axis=1) + BROKEN_BEYOND
    same = (np.vecdot(vectors, vectors) < longest**2).all(axis=1)

    pairs = batch_pairs(batch, batch.positions, 2 * radii.max() + FORMED_WITHIN)
    ends = np.sort(np.c_[pairs.first, pairs.second] % n_atoms, axis=1)
    close = pairs.distances < radii[ends].sum(axis=1) + FORMED_WITHIN
    new = close & ~np.isin(ends @ [n_atoms, 1], graph.bonds @ [n_atoms, 1])
    same[pairs.first[new] // n_atoms] = False
    return same


def _measure(
    engine: Engine, subject: Subject, scorer: RingScorer, frames: np.ndarray
) -> dict[str, np.ndarray]:
    model, result = engine.model, propagate(engine, subject.batch(frames))
    shape = frames.shape[:2]
    last = result.last.reshape(*shape, -1)
    references = model.reference_energies(subject.graph.numbers).sum()
    force_std = model.uncertainty("force", last)
    return {
        "energy": result.energies.reshape(shape).sum(axis=1) + references,
        "energy_std": model.uncertainty("energy", last.sum(axis=1)),
        "force_std": force_std.max(axis=1),
        "least_certain": subject.indices[force_std.argmax(axis=1)],
        "relevance": result.parts.sum(axis=1).reshape(shape),
        "charges": result.charges.reshape(shape),
        "rings": scorer(frames, result.features),
    }
