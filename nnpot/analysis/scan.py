"""One pass over the trajectory, for everything that is measured on every frame."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from ase.data import covalent_radii

from nnpot.analysis.relevance import propagate
from nnpot.analysis.source import Subject
from nnpot.dynamics.point_charge import ChargeSite, charge_binding
from nnpot.errors import InputError, SimulationError
from nnpot.models.readout import ring_members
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
    relevance: np.ndarray
    charges: np.ndarray
    rings: np.ndarray
    charge_sites: np.ndarray
    kept: dict[int, np.ndarray]
    n_read: int


def scan(
    engine: Engine, subject: Subject, sites: Sequence[ChargeSite], advance: Callable[[int], None]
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
            measured = _measure(engine, subject, sites, chunk[intact])
            for name, values in {"frame": n_read + intact, **measured}.items():
                columns[name].append(values)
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
    engine: Engine, subject: Subject, sites: Sequence[ChargeSite], frames: np.ndarray
) -> dict[str, np.ndarray]:
    model, graph = engine.model, subject.graph
    members, per_pass = ring_members(graph.rings), max(1, ATOMS_PER_PASS // frames.shape[1])
    references = model.reference_energies(graph.numbers).sum()
    rows = []
    for group in np.split(frames, range(per_pass, len(frames), per_pass)):
        result = propagate(engine, subject.batch(group))
        shape = (*group.shape[:2], -1)
        rings = np.zeros((len(group), 0))
        if graph.rings and model.ring_readout is not None:
            with torch.no_grad(), engine.threads(0):
                features = torch.from_numpy(result.features.reshape(shape)).float()
                rings = model.ring_readout(features, members).double().numpy()
        energy = result.energies.reshape(shape).sum(axis=(1, 2)) + references
        energy_std = model.uncertainty(result.last.reshape(shape).sum(axis=1))
        relevance = result.parts.reshape(shape).sum(axis=2)
        rows.append((energy, energy_std, relevance, result.charges.reshape(shape[:2]), rings))
    names = ("energy", "energy_std", "relevance", "charges", "rings")
    measured = dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True))
    binding = [charge_binding(graph, site, frames, measured["charges"]) for site in sites]
    return {**measured, "charge_sites": np.reshape(binding, (len(sites), len(frames))).T}
