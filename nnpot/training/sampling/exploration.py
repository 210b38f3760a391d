"""Labelling where the student needs it: the frames of its own dynamics that it is least sure of."""

from __future__ import annotations

import contextlib
from dataclasses import replace

import numpy as np

from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.errors import NNPotError
from nnpot.runtime.batch import Batch, Potential
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.sampling.labelling import sound

WALKERS = 16
RUN = Langevin(duration_ps=0.24, save_every_fs=20, friction_per_ps=20)
TEMPERATURES = (300.0, 700.0)


def draw_starts(data: Dataset, rng: np.random.Generator) -> Dataset:
    """The structures that one call of `explore` sets out from."""
    return data.select(rng.integers(len(data), size=WALKERS))


def explore(
    student: Engine, teacher: Potential, starts: Dataset, rng: np.random.Generator
) -> Dataset:
    """Run the student from `starts`, and label the less certain half of its frames."""
    temperature = rng.uniform(*TEMPERATURES)
    settings = replace(RUN, temperature_k=temperature, seed=int(rng.integers(2**31)))
    frames = [starts.batch]
    # A blow-up ends the run, and the frames that led to it are the most useful of all.
    with contextlib.suppress(NNPotError):
        frames.extend(frame.batch for frame in simulate(student, starts.batch, settings))
    frames = frames[1:] or frames
    origin = np.tile(np.arange(len(starts)), len(frames))
    visited = starts.batch.select(origin).moved(np.concatenate([f.positions for f in frames]))
    rows = least_certain(student, visited)[: len(visited) // 2]
    chosen = visited.select(rows)
    labels = teacher.bind(chosen)(chosen.positions)
    return sound(
        Dataset(chosen, labels, starts.group[origin[rows]], np.full(len(rows), "explored"))
    )


def least_certain(student: Engine, batch: Batch) -> np.ndarray:
    """Structure indices, by the largest force uncertainty of an atom in them."""
    spread = student.model.uncertainty("force", student(batch).last)
    return np.argsort(-np.maximum.reduceat(spread, batch.starts))
