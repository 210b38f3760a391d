"""What the numbers themselves say about their units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from ase.data import covalent_radii
from scipy.spatial import KDTree
from scipy.stats import spearmanr

from nnpot.errors import NNPotError
from nnpot.models.storage import resolve
from nnpot.runtime.checks import uncovered
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.references import beyond_composition

FEWEST_CASES = 8
AGREEMENT = 0.85
"""The rank correlation above which one quantity is taken to be a multiple of another."""
WITNESSED_ATOMS = 3000


class Sizes(NamedTuple):
    """What a label of 1 is in eV, and in eV/Å, which is negative for a gradient. None: unknown."""

    energy: float | None
    force: float | None


def bond_ratio(data: Dataset) -> float:
    """The typical distance of an atom to its nearest neighbour, over their covalent radii."""
    ratios = []
    for atoms in data.sample(20).batch.to_atoms():
        if atoms.pbc.any() and len(atoms) < 200:
            atoms = atoms.repeat(1 + atoms.pbc)
        if len(atoms) > 1 and np.isfinite(atoms.positions).all():
            distances, nearest = KDTree(atoms.positions).query(atoms.positions, k=[2])
            radii = covalent_radii[atoms.numbers]
            ratios.extend(distances[:, 0] / (radii + radii[nearest[:, 0]]))
    return float(np.median(ratios or [1.0]))


def witnessed(data: Dataset) -> Sizes:
    """From the bundled model's results, on a sample of the structures that it covers."""
    sizes, witness = data.batch.sizes, resolve(None)
    covered = np.flatnonzero(~uncovered(witness, data.batch) & (sizes <= WITNESSED_ATOMS))
    if not len(covered):
        return Sizes(None, None)
    sample = data.select(covered).sample(max(1, int(WITNESSED_ATOMS / sizes[covered].mean())))
    surface = Engine(witness, device="cpu", compile="never").bind(sample.batch, strict=False)
    try:
        own, labels = surface(sample.batch.positions), sample.labels
    except NNPotError:
        # The data check names the structure.
        return Sizes(None, None)
    (left, free), (own_left, _) = (
        beyond_composition(sample.batch, e) for e in (labels.energy, own.energy)
    )
    energy = multiple(own_left, left) if free >= FEWEST_CASES else None
    return Sizes(energy, multiple(own.forces.ravel(), labels.forces.ravel()))


def work_ratio(data: Dataset) -> float | None:
    """The energy differences of successive frames, over the work that their forces do."""
    batch, (energy, forces) = data.batch, (data.labels.energy, data.labels.forces)
    first = np.flatnonzero((np.diff(batch.sizes) == 0) & ~np.diff(batch.cells, axis=0).any((1, 2)))
    if len(first := first[:2000]) < FEWEST_CASES:
        return None
    pairs, before, after = batch.select(first), *map(batch.atom_indices, (first, first + 1))
    steps = batch.positions[after] - batch.positions[before]
    if pairs.pbc.any():
        cells = (pairs.cells * pairs.pbc[:, :, None])[pairs.owner]
        wraps = np.einsum("ax,axy->ay", steps, np.linalg.pinv(cells)).round()
        steps -= np.einsum("ay,ayx->ax", wraps, cells)
    work = -0.5 * pairs.total(np.einsum("ax,ax->a", forces[before] + forces[after], steps))
    # The trapezoid rule holds only over short steps, and a frame's copy says nothing.
    longest = pairs.longest(steps)
    usable = (pairs.total(1 * (batch.numbers[before] != batch.numbers[after])) == 0) & (longest > 0)
    usable &= longest < 0.5
    return multiple((energy[first + 1] - energy[first])[usable], work[usable])


def all_electron_size(data: Dataset) -> float | None:
    """Hartree. What a label of 1 is, if the energies are those of all electrons."""
    sizes = -data.batch.total(0.51 * data.batch.numbers**2.4) / np.minimum(
        data.labels.energy, -1e-9
    )
    return float(np.median(sizes)) if np.ptp(sizes) < 0.1 * sizes.min() else None


def multiple(values: np.ndarray, others: np.ndarray) -> float | None:
    """The factor from `others` to `values`, if they rise and fall together, outliers aside."""
    known = np.isfinite(values + others)
    values, others = values[known], others[known]
    if len(values) < FEWEST_CASES or not (np.ptp(values) and np.ptp(others)):
        return None
    agreement = spearmanr(values, others).statistic
    # Chance alone gives a few cases a high correlation.
    if abs(agreement) < max(AGREEMENT, np.tanh(4.5 / (len(values) - 3) ** 0.5)):
        return None
    size, other = (np.quantile(np.abs(x), 0.75) for x in (values, others))
    return float(np.sign(agreement) * size / other) if size and other else None
