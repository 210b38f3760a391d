"""Training data that a student prepares for the teacher: minima, scans, adducts and liquids.

A step of the student is far cheaper than a label, so the teacher sees only where each search ends.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from ase import Atoms

from nnpot.chemistry.graph import Graph
from nnpot.dynamics.dihedrals import dihedrals, holding
from nnpot.dynamics.probes import PROBES
from nnpot.dynamics.relax import relax
from nnpot.dynamics.walk import walk
from nnpot.runtime.batch import Batch, Potential, Surface
from nnpot.training.dataset import Dataset
from nnpot.training.sampling import structures
from nnpot.training.sampling.labelling import LARGEST_PARTNER, label, without_smeared_ions
from nnpot.training.sampling.library import Library, Start, heteroarene, odd_ring, short_peptide

SCAN_POINTS = 4
"""With the forces at each, and the minimum, they fix the first four Fourier terms of a torsion."""
ISOMERS = 4


def label_guided(
    library: Library,
    teacher: Potential,
    student: Potential,
    rng: np.random.Generator,
    *,
    n_molecules: int,
) -> Dataset:
    """Label about seven structures for each of `n_molecules` drawn from the library."""

    def share(fraction: float) -> int:
        return max(1, round(fraction * n_molecules))

    fragments = _by_size(library.draw_many(library.fragment, "minimum", share(0.62), rng))
    fragments = _relaxed(student, [_twisted(start, 0.5, rng) for start in fragments], 10)
    scans = _scans(student, fragments, rng)

    wholes = library.draw_many(library.whole, "drug", share(0.32), rng)
    wholes += library.draw_many(short_peptide, "peptide", share(0.03), rng)
    wholes += library.draw_many(odd_ring, "odd ring", share(0.03), rng)
    wholes = _by_size(wholes)
    shapes = [_twisted(start, chance, rng) for start in wholes for chance in (0, 1, 1, 1)]
    minima = _relaxed(student, [*shapes[0::4], *shapes[1::4]], 8)

    small = [start for start in fragments if len(start.atoms) <= LARGEST_PARTNER] or fragments
    pairs = [_pair(small, 0.0, "dimer", rng) for _ in range(share(0.06))]
    pairs = _relaxed(student, [start for start in pairs if library.allows(start.atoms)], 12)
    squeezed = [_pair(small, rng.uniform(0.3, 1.1), "contact", rng) for _ in range(share(0.08))]
    liquids = [_liquid(None, (24, 100), rng) for _ in range(share(0.015))]
    liquids += [_liquid(small[rng.integers(len(small))], (12, 45), rng) for _ in range(share(0.02))]

    to_heat = [*scans[::SCAN_POINTS], *shapes[2::4], *shapes[3::4], *minima[: len(wholes)], *pairs]
    to_heat += [start for start in liquids if library.allows(start.atoms)]
    starts = [*fragments, *scans, *minima, *pairs, *_heated(student, to_heat, rng)]
    arenes = _by_size(library.draw_many(heteroarene, "minimum", share(0.3), rng))
    starts += _sigma_complexes(student, _relaxed(student, arenes, 5), rng)
    starts += [start for start in squeezed if library.allows(start.atoms)]
    return without_smeared_ions(label(teacher, starts))


def _by_size(starts: Sequence[Start]) -> list[Start]:
    """Neighbours in a batch are padded to each other's width."""
    return sorted(starts, key=lambda start: len(start.atoms))


def _twisted(start: Start, chance: float, rng: np.random.Generator) -> Start:
    turned = structures.twisted(start.atoms, rng) if rng.random() < chance else None
    return start._replace(atoms=turned or start.atoms)


def _pair(starts: Sequence[Start], squeeze: float, kind: str, rng: np.random.Generator) -> Start:
    first, second = (starts[index] for index in rng.integers(len(starts), size=2).tolist())
    atoms = structures.dimer(first.atoms, second.atoms, rng, gap=-squeeze)
    charged = first.atoms.info["charge"] or second.atoms.info["charge"]
    return Start(atoms, first.group, "ion dimer" if charged else kind)


def _liquid(solute: Start | None, n_waters: tuple[int, int], rng: np.random.Generator) -> Start:
    count, density = int(rng.integers(*n_waters)), rng.uniform(0.8, 1.2)
    if solute is None:
        cluster = structures.solvated(None, count, rng, density=density)
        return Start(cluster, int(rng.integers(2**32)), "water")
    cluster = structures.solvated(solute.atoms, count, rng, density=density)
    return Start(cluster, solute.group, "solvated")


def _sigma_complexes(
    student: Potential, starts: Sequence[Start], rng: np.random.Generator
) -> list[Start]:
    """Relaxed isomers with a proton on one aromatic CH each, whose differences decide a ranking."""
    probe, adducts = PROBES["electrophile"], []
    for start in starts:
        graph = Graph.from_atoms(start.atoms)
        for site in rng.permutation(probe.sites(graph))[:ISOMERS].tolist():
            pose = probe.poses(graph, start.atoms.positions, site)[0]
            adducts.append(Start(probe.attach(start.atoms, pose), start.group, "sigma complex"))
    return _relaxed(student, adducts, 9)


def _scans(student: Potential, starts: Sequence[Start], rng: np.random.Generator) -> list[Start]:
    """Relaxed points along one torsion of each molecule that has one."""
    points, quartets = [], []
    for start in starts:
        if (scan := structures.scanned(start.atoms, SCAN_POINTS, rng)) is not None:
            points += [Start(atoms, start.group, "scan") for atoms in scan[0]]
            quartets += [scan[1]] * len(scan[0])
    if not points:
        return []
    batch = _batch(points)
    indices = np.array(quartets) + batch.starts[:, None]
    # It must not converge, for `relax` would then go on with a part of the batch.
    held = _Held(student, indices, dihedrals(batch.positions[indices])[0])
    return _moved(points, relax(held, batch, fmax=0.0, max_steps=7).batch)


@dataclass(frozen=True, eq=False)
class _Held:
    potential: Potential
    quartets: np.ndarray
    angles: np.ndarray

    def bind(self, batch: Batch) -> Surface:
        return holding(self.potential.bind(batch), self.quartets, self.angles)


def _relaxed(student: Potential, starts: Sequence[Start], steps: int) -> list[Start]:
    if not starts:
        return []
    return _moved(starts, relax(student, _batch(starts), fmax=0.0, max_steps=steps).batch)


def _heated(student: Potential, starts: Sequence[Start], rng: np.random.Generator) -> list[Start]:
    temperature = rng.uniform(200.0, 650.0, len(starts))
    *_, (batch, _) = walk(student, _batch(starts), temperature=temperature, n_samples=4, rng=rng)
    return _moved(starts, batch)


def _batch(starts: Sequence[Start]) -> Batch:
    return Batch.from_atoms([start.atoms for start in starts])


def _moved(starts: Sequence[Start], batch: Batch) -> list[Start]:
    ends: list[Atoms] = batch.to_atoms()
    return [start._replace(atoms=atoms) for start, atoms in zip(starts, ends, strict=True)]
