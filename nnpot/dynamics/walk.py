"""Thermal sampling at one force call a sample, for potentials too slow for dynamics."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nnpot.dynamics.stiffness import Stiffness, limit_step
from nnpot.runtime.batch import Batch, Potential, Response
from nnpot.units import BOLTZMANN

FORGETTING = 0.8
"""The share of its displacement that a stiff mode loses in one step."""
ANCHOR = 0.8
LONGEST_STEP = 0.7


def walk(
    potential: Potential,
    batch: Batch,
    *,
    temperature: np.ndarray,
    n_samples: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Batch, Response]]:
    """Overdamped Langevin steps, scaled by the spring model. The first sample is `batch` itself.

    Bonds and angles reach about their Boltzmann spread at `temperature` ([structures], K) within
    two steps; torsions only wander. This makes training data, not thermodynamic averages.
    """
    surface = potential.bind(batch)
    stiffness = Stiffness(batch, anchor=ANCHOR)
    kick = np.sqrt(BOLTZMANN * temperature * FORGETTING * (2 - FORGETTING))[batch.owner, None]
    for _ in range(n_samples):
        response = surface(batch.positions)
        yield batch, response
        noise = kick * stiffness.random_forces(rng, len(batch.numbers))
        step = stiffness.displacement(FORGETTING * response.forces + noise)
        batch = batch.moved(batch.positions + limit_step(batch, step, LONGEST_STEP))
