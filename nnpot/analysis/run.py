"""The main job: relax a molecule, simulate it, and analyse the trajectory as it is made."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TextIO

import numpy as np
from ase.io.extxyz import write_extxyz

from nnpot.analysis.conditions import with_conditions
from nnpot.analysis.conformers import relaxed, searched, smiles_of
from nnpot.analysis.pipeline import analyze_subject
from nnpot.analysis.results import Analysis
from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.external.lookup import AnyEngine
from nnpot.progress import Progress, silent
from nnpot.reading.formats import CHUNK
from nnpot.reading.subject import Subject
from nnpot.runtime.engine import Engine
from nnpot.runtime.programs import CALLS_BEFORE_COMPILING


def run(
    engine: AnyEngine,
    subject: Subject,
    settings: Langevin,
    probes: Sequence[str],
    trajectory: TextIO,
    progress: Progress = silent,
    *,
    tautomers: bool = False,
) -> Analysis:
    """Simulate, and write extended XYZ to `trajectory` on the way.

    It starts from the lowest conformer, or from a file's own geometry unless `tautomers` are tried.
    """
    if isinstance(engine, Engine) and settings.n_steps >= CALLS_BEFORE_COMPILING:
        engine.expect_many_calls()
    progress("Relaxing", 0, None)
    if subject.built or tautomers:
        subject = searched(engine, subject, with_tautomers=tautomers)
    else:
        subject = relaxed(engine, subject)
    start = subject.batch((positions := subject.first_frame())[None])
    references = engine.references(start.numbers)
    conditions: list[dict[str, float]] = []

    def frames() -> Iterator[np.ndarray]:
        for done, frame in enumerate(simulate(engine, start, settings, at_minimum=True), 1):
            atoms = subject.atoms(frame.batch.positions)
            temperature = round(frame.temperature[0], 1)
            conditions.append({"time_ps": frame.time_ps, "temperature_k": temperature})
            atoms.info.update(conditions[-1], energy=frame.energy[0] + references)
            write_extxyz(trajectory, [atoms])
            trajectory.flush()
            progress("Dynamics", done, settings.n_frames)
            yield frame.batch.positions

    def chunks() -> Iterator[np.ndarray]:
        remaining = frames()
        while group := list(islice(remaining, CHUNK)):
            yield np.array(group)

    def after_dynamics(stage: str, done: int, total: int | None) -> None:
        if total is not None:
            progress(stage, done, total)

    note = (
        f"{settings.duration_ps:g} ps of Langevin dynamics at {settings.temperature_k:g} K in "
        f"vacuum, in steps of {settings.timestep_fs:g} fs, with seed {settings.seed}."
    )
    scored = (
        f"The molecule is {smiles_of(subject, positions)}, with a total charge of {subject.charge}."
    )
    notes = [scored] * (subject.lewis is not None) + [*subject.notes, note]
    moving = replace(subject.alone(subject.graph, chunks()), notes=notes)
    analysis = analyze_subject(engine, moving, probes, after_dynamics)
    return with_conditions(analysis, conditions, settings.temperature_k)
