"""`analyze`: from any input to ranked rings and sites."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from ase.data import chemical_symbols

from nnpot.analysis import protons
from nnpot.analysis.results import RING_COLUMNS, SITE_COLUMNS, STATISTICS, Analysis
from nnpot.analysis.scan import Scan, scan
from nnpot.analysis.source import Source, Subject, Top, open_source
from nnpot.analysis.statistics import ranking, sampling_error
from nnpot.chemistry.graph import Graph
from nnpot.dynamics.point_charge import charge_sites
from nnpot.dynamics.relax import relax
from nnpot.errors import InputError
from nnpot.models.storage import ModelLike
from nnpot.runtime.engine import Engine
from nnpot.units import KCAL_PER_MOL_PER_EV

PROBE_NAMES = ("proton", "charge")
Progress = Callable[[str, int, int | None], None]
"""It is told the stage, how much of it is done, and of how much if that is known."""


def silent(stage: str, done: int, total: int | None) -> None:
    """Show no progress."""


def analyze(
    source: Source,
    top: Top = None,
    select: str | None = None,
    charge: int | None = None,
    probes: Sequence[str] | None = None,
    *,
    model: ModelLike = None,
    device: str | torch.device = "auto",
    progress: Progress = silent,
) -> Analysis:
    """Rank the rings and binding sites of a molecule or trajectory, and explain its energy.

    Parameters
    ----------
    source
        SMILES, a path, an ``mdtraj.Trajectory``, ``Atoms``, or a list of ``Atoms`` that is one
        trajectory. Given geometries are analysed as they are; SMILES gives one relaxed conformer.
    top
        The topology, for a file that has none.
    select
        The whole molecules to analyse, in mdtraj's syntax. The default is everything.
    charge
        Their total charge. The default is what the input states, or else what its bonds imply.
    probes
        Among ``"proton"`` and ``"charge"``. The default is both, and ``[]`` gives rings only.
    """
    names = probe_names(probes)
    engine = Engine(model, device=device)
    subject = open_source(source, engine.model, top=top, select=select, charge=charge)
    if subject.built:
        subject = relaxed(engine, subject)
    return analyze_subject(engine, subject, names, progress)


def probe_names(probes: Sequence[str] | None) -> list[str]:
    """The checked names, each once."""
    names = PROBE_NAMES if probes is None else [probes] if isinstance(probes, str) else probes
    for name in names:
        if name not in PROBE_NAMES:
            raise InputError(f"There is no probe {name!r}. Choose from {', '.join(PROBE_NAMES)}.")
    return list(dict.fromkeys(names))


def relaxed(engine: Engine, subject: Subject) -> Subject:
    """The subject with one frame: the minimum nearest to its first."""
    result = relax(engine, subject.batch(next(subject.chunks)[:1]))
    graph, notes = Graph.from_atoms(result.batch.to_atoms()[0]), list(subject.notes)
    changed = {*map(tuple, graph.bonds.tolist())} ^ {*map(tuple, subject.graph.bonds.tolist())}
    if changed:
        listed = ", ".join(
            subject.label(pair)["atoms"].replace(" ", "-") for pair in sorted(changed)
        )
        notes.append(
            f"The input is not stable in vacuum: bonds formed or broke as it relaxed "
            f"({listed}). The results are for the new structure."
        )
    if not result.converged.all():
        notes.append("The relaxation stopped before it reached a minimum.")
    return replace(subject, graph=graph, chunks=iter([result.batch.positions[None]]), notes=notes)


def analyze_subject(
    engine: Engine, subject: Subject, probes: Sequence[str], progress: Progress = silent
) -> Analysis:
    """`analyze`, for an input that is open."""
    model, notes = engine.model, list(subject.notes)
    if subject.graph.rings and model.ring_readout is None:
        raise InputError("This model has no ring read-out yet. Fit one with `nnpot refit`.")
    points = charge_sites(subject.graph) if "charge" in probes else []
    scanned = scan(engine, subject, points, lambda done: progress("Scanning frames", done, None))
    if left_out := scanned.n_read - len(scanned.frame):
        notes.append(
            f"{left_out} of {scanned.n_read} frames were left out, because their bonds differ."
        )
    frames = pd.DataFrame(
        {"energy": scanned.energy, "energy_std": scanned.energy_std},
        index=pd.Index(scanned.frame, name="frame"),
    )
    series, ring_tables, site_tables = [frames], [], []

    def rank(
        name: str, entries: list[dict], values: np.ndarray, index: Sequence[int]
    ) -> pd.DataFrame:
        calibration = model.calibrations.get(name)
        values = values + (calibration.shift if calibration else 0.0)
        columns = [f"{name} {entry['atoms']}" for entry in entries]
        series.append(pd.DataFrame(values, index=index, columns=columns))
        return ranking(pd.DataFrame(entries), values, calibration)

    rings = subject.graph.rings
    # Six-membered rings come first: they are the commonest, and benzene sets the scale.
    for size in sorted({len(ring) for ring in rings}, key=lambda size: (size != 6, size)):
        columns = [k for k, ring in enumerate(rings) if len(ring) == size]
        entries = [{**subject.label(rings[k]), "size": size} for k in columns]
        ring_tables.append(rank("ring", entries, scanned.rings[:, columns], frames.index))

    for probe in probes:
        if probe == "charge" and points:
            entries = [
                {**subject.label(p.atoms), "kind": "ring face" if p.is_face else "atom", "flag": ""}
                for p in points
            ]
            binding, index = scanned.charge_sites, frames.index
        elif probe == "charge":
            notes.append("The charge probe was skipped: there is no lone pair or conjugated ring.")
            continue
        elif (obstacle := protons.obstacle(engine, subject)) is None:
            found = protons.probe_frames(
                engine,
                subject,
                scanned.kept,
                lambda *count: progress("Probing with protons", *count),
            )
            entries = [
                {**subject.label(atoms), "kind": "atom", "flag": flag}
                for atoms, flag in zip(found.sites, found.flags, strict=True)
            ]
            binding, index = found.binding, found.frames
            if found.n_screened_out:
                notes.append(
                    f"{found.n_screened_out} proton sites bound weakly in a rigid screen, and are "
                    "not listed."
                )
        else:
            notes.append(f"The proton probe was skipped: {obstacle}.")
            continue
        table = rank(probe, entries, KCAL_PER_MOL_PER_EV * binding, index)
        site_tables.append(table.assign(probe=probe))

    return Analysis(
        name=subject.name,
        rings=_joined(ring_tables, RING_COLUMNS),
        sites=_joined(site_tables, SITE_COLUMNS),
        atoms=_atom_table(subject, scanned),
        frames=pd.concat(series, axis=1).rename_axis("frame"),
        relevance=pd.DataFrame(scanned.relevance, index=frames.index, columns=subject.indices),
        structure=subject.atoms(next(iter(scanned.kept.values()))),
        graph=subject.graph,
        level_of_theory=model.level_of_theory,
        notes=notes,
    )


def _joined(tables: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    if not tables:
        return pd.DataFrame(columns=columns).astype(dict.fromkeys(STATISTICS, float))
    return pd.concat(tables, ignore_index=True)[columns]


def _atom_table(subject: Subject, scanned: Scan) -> pd.DataFrame:
    columns = {
        "atom": subject.indices,
        "element": [chemical_symbols[number] for number in subject.graph.numbers],
        "relevance": scanned.relevance.mean(axis=0),
        "relevance_error": sampling_error(scanned.relevance),
        "charge": scanned.charges.mean(axis=0),
    }
    return pd.DataFrame(columns)
