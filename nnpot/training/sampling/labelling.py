"""Making training data: draw molecules, derive structures, and let the teacher walk them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from ase import Atoms
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform

from nnpot.dynamics.probes import PROBES
from nnpot.dynamics.walk import walk
from nnpot.runtime.batch import Batch, Potential
from nnpot.training.dataset import VALIDATION_ONE_IN, Dataset
from nnpot.training.sampling import structures
from nnpot.training.sampling.library import Library, Start

LARGEST_FORCE = 20.0
"""eV/Å. Beyond it the teacher is extrapolating too."""
APART = 3.0
"""Å between two molecules, beyond which next to no charge passes between them."""
LARGEST_PARTNER = 16
"""Atoms in the second molecule of a dimer."""


def label_broadly(
    library: Library, teacher: Potential, rng: np.random.Generator, *, n_molecules: int
) -> Dataset:
    """Label about 16 structures for each of `n_molecules` drawn from the library."""
    parents = library.draw_many(library.anything, "molecule", n_molecules, rng)
    first, settled = _walk(teacher, parents, 3, rng)
    parents = [start._replace(atoms=atoms) for start, atoms in zip(parents, settled, strict=True)]
    partners = [start.atoms for start in parents if len(start.atoms) <= LARGEST_PARTNER]
    derived = [
        Start(atoms, parent.group, kind)
        for parent in parents
        for kind, atoms in _derive(parent.atoms, partners or [parent.atoms], rng)
        if atoms is not None and library.allows(atoms)
    ]
    for n_waters in rng.integers(2, 33, n_molecules // 16).tolist():
        cluster = structures.solvated(None, n_waters, rng)
        if library.allows(cluster):
            derived.append(Start(cluster, int(rng.integers(2**32)), "water"))
    # A cold walk converges in a few steps; it takes more for new bonds than for soft contacts.
    reactive = {"cation", "anion", "tautomer"}
    second = _walk(teacher, [s for s in derived if s.kind in reactive], 4, rng)[0]
    third = _walk(teacher, [s for s in derived if s.kind not in reactive], 3, rng)[0]
    return without_smeared_ions(Dataset.join([first, second, third]))


def label_conformers(
    molecules: Sequence[Atoms], teacher: Potential, rng: np.random.Generator
) -> Dataset:
    """Label four thermal frames of each of 40 random conformers of the molecules as they are."""
    starts = []
    for walker in range(40):
        atoms = molecules[int(rng.integers(len(molecules)))].copy()
        for _ in range(rng.integers(4)):
            atoms = structures.twisted(atoms, rng) or atoms
        atoms.rattle(0.02, rng=rng)
        # One walk in ten is for validation: of so few molecules, none can be spared.
        starts.append(Start(atoms, VALIDATION_ONE_IN // 10 * walker, "molecule"))
    return _walk(teacher, starts, 4, rng)[0]


def label(teacher: Potential, starts: Sequence[Start]) -> Dataset:
    """Label the geometries as they are."""
    batch, group, kind = _columns(starts)
    return sound(Dataset(batch, teacher.bind(batch)(batch.positions), group, kind))


def sound(data: Dataset) -> Dataset:
    """Without the structures that the teacher failed on, or that it can know little about."""
    calm = data.batch.longest(data.labels.forces) < LARGEST_FORCE
    return data.select(np.flatnonzero(calm & np.isfinite(data.labels.energy)))


def without_smeared_ions(data: Dataset) -> Dataset:
    """Drop pairs of separate molecules that the teacher gives fractional charges.

    AIMNet2 lets charge flow across any gap, as DFT does, so their energies are wrong too.
    """
    pairs = np.flatnonzero(np.isin(data.kind, ("ion pair", "ion dimer")))
    kept = np.ones(len(data), dtype=bool)
    for index in pairs:
        atoms = data.batch.atom_indices(np.array([index]))
        near = squareform(pdist(data.batch.positions[atoms]) < APART)
        charge = np.bincount(connected_components(near)[1], data.labels.charges[atoms])
        kept[index] = np.abs(charge - charge.round()).max() < 0.15
    return data.select(np.flatnonzero(kept))


def _derive(
    atoms: Atoms, partners: Sequence[Atoms], rng: np.random.Generator
) -> Iterator[tuple[str, Atoms | None]]:
    def sometimes(chance: float) -> bool:
        # Large molecules are here for their shapes; their small pieces supply the chemistry.
        return rng.random() < chance * min(1.0, 22 / len(atoms))

    def ionised(molecule: Atoms, sign: int) -> Atoms:
        change = structures.protonated if sign > 0 else structures.deprotonated
        return change(molecule, rng) or molecule

    conformer = structures.twisted(atoms, rng)
    yield "torsion", conformer
    if sometimes(0.5):
        yield "torsion", structures.twisted(atoms, rng)
    either = conformer if conformer is not None and rng.random() < 0.4 else atoms
    if sometimes(0.85):
        yield "cation", structures.protonated(either, rng)
    if sometimes(0.35):
        yield "cation", structures.probed(atoms, PROBES["electrophile"], rng)
    if sometimes(0.45):
        yield "anion", structures.deprotonated(either, rng)
    if sometimes(0.3):
        yield "tautomer", structures.protonated(ionised(atoms, -1), rng)
    if len(atoms) > 10 and sometimes(0.07):
        yield "cation", ionised(ionised(either, 1), 1)
    if len(atoms) > 6 and sometimes(0.07):
        yield "anion", ionised(ionised(either, -1), -1)
    if sometimes(0.4):
        name = "donor" if rng.random() < 0.65 else "acceptor"
        yield "probe", structures.probed(atoms, PROBES[name], rng)
    if sometimes(0.65):
        yield "dimer", structures.dimer(atoms, partners[int(rng.integers(len(partners)))], rng)
    if sometimes(0.2):
        sign, partner = int(rng.choice([-1, 1])), partners[int(rng.integers(len(partners)))]
        if rng.random() < 0.5:
            yield "ion pair", structures.dimer(ionised(atoms, sign), ionised(partner, -sign), rng)
        else:
            yield "ion dimer", structures.dimer(ionised(atoms, sign), partner, rng)
    if sometimes(0.15):
        solute = ionised(atoms, int(rng.choice([-1, 1]))) if rng.random() < 0.3 else atoms
        yield "solvated", structures.solvated(solute, int(rng.integers(1, 15)), rng)


def _walk(
    teacher: Potential, starts: Sequence[Start], n_samples: int, rng: np.random.Generator
) -> tuple[Dataset, list[Atoms]]:
    """The labelled samples of each start's walk, and where each walk ended."""
    batch, group, kind = _columns(starts)
    hot = np.exp(rng.uniform(np.log(100.0), np.log(1000.0), len(starts)))
    temperature = np.where(rng.random(len(starts)) < 0.25, 10.0, hot)
    parts = []
    for sample, labels in walk(
        teacher, batch, temperature=temperature, n_samples=n_samples, rng=rng
    ):
        parts.append(sound(Dataset(sample, labels, group, kind)))
    return Dataset.join(parts), sample.to_atoms()


def _columns(starts: Sequence[Start]) -> tuple[Batch, np.ndarray, np.ndarray]:
    atoms, group, kind = zip(*starts, strict=True)
    return Batch.from_atoms(atoms), np.array(group), np.array(kind)
