"""`analyze`: from any input to ranked rings and sites."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from ase.data import chemical_symbols

from nnpot.analysis import protons
from nnpot.analysis.relevance import attached_model
from nnpot.analysis.results import RING_COLUMNS, SITE_COLUMNS, Analysis
from nnpot.analysis.rings import RingScorer
from nnpot.analysis.scan import Scan, scan
from nnpot.analysis.source import Source, Subject, Top, open_source
from nnpot.analysis.statistics import Series, joined_ranking, sampling_error
from nnpot.chemistry.graph import Graph
from nnpot.dynamics.point_charge import ChargeSite, charge_sites
from nnpot.dynamics.relax import relax
from nnpot.errors import InputError
from nnpot.models.storage import ModelLike
from nnpot.progress import Progress, silent
from nnpot.runtime.engine import Engine
from nnpot.units import KCAL_PER_MOL_PER_EV

PROBE_NAMES = ("proton", "charge")
UNFAMILIAR = 0.5
"""eV/Å. An atom whose force is less certain than this is outside what the model knows."""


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
        The whole molecules to analyse, in mdtraj's syntax. The default is everything, or in a box
        of water, the solute.
    charge
        Their total charge. The default is what the input states, or else what its bonds imply.
    probes
        Among ``"proton"`` and ``"charge"``. The default is both, and ``[]`` gives rings only.
    model
        The default is that of the nnpot calculator on the atoms, or else the bundled one.
    """
    names = probe_names(probes)
    engine = Engine(model or attached_model(source), device=device)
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
    scorer, notes = RingScorer(engine, subject), list(subject.notes)
    points = charge_sites(subject.graph) if "charge" in probes else []
    scanned = scan(engine, subject, scorer, points, lambda n: progress("Scanning frames", n, None))
    notes += _scan_notes(scanned)
    if scorer.borrowed:
        notes.append("This model has no ring read-out, so the bundled model scored the rings.")
    rings = _ring_series(subject, scorer, scanned)
    sites = []
    for probe in probes:
        if probe == "charge":
            found = _charge_series(engine, subject, points, scanned, notes)
        else:
            found = _proton_series(engine, subject, scanned, notes, progress)
        if found is not None:
            sites.append(found)
            if found.calibration is None:
                notes.append(f"This model's {probe} probe is not calibrated: trust only its order.")

    names = ("energy", "energy_std", "force_std")
    frames = pd.DataFrame({name: getattr(scanned, name) for name in names}, index=scanned.frame)
    frames["unfamiliar"] = scanned.force_std > UNFAMILIAR
    frames = pd.concat([frames, *(series.by_frame() for series in rings + sites)], axis=1)
    return Analysis(
        name=subject.name,
        rings=joined_ranking(rings, RING_COLUMNS),
        sites=joined_ranking(sites, SITE_COLUMNS),
        atoms=_atom_table(subject, scanned),
        frames=frames.rename_axis("frame"),
        relevance=pd.DataFrame(scanned.relevance, scanned.frame, subject.indices).rename_axis(
            "frame"
        ),
        structure=subject.atoms(next(iter(scanned.kept.values()))),
        graph=subject.graph,
        level_of_theory=engine.model.level_of_theory,
        notes=notes,
    )


def _scan_notes(scanned: Scan) -> Iterator[str]:
    if left_out := scanned.n_read - len(scanned.frame):
        yield f"{left_out} of {scanned.n_read} frames were left out, because their bonds differ."
    if (unfamiliar := scanned.force_std > UNFAMILIAR).any():
        worst = scanned.force_std.argmax()
        yield (
            f"{unfamiliar.sum()} of {len(unfamiliar)} frames lie outside what the model knows, "
            f"worst at atom {scanned.least_certain[worst]} in frame {scanned.frame[worst]}. "
            "Their errors may be larger than stated."
        )


def _ring_series(subject: Subject, scorer: RingScorer, scanned: Scan) -> list[Series]:
    rings, series = scorer.rings, []
    # Six-membered rings come first: they are the commonest, and benzene sets the scale.
    for size in sorted({len(ring) for ring in rings}, key=lambda size: (size != 6, size)):
        columns = [k for k, ring in enumerate(rings) if len(ring) == size]
        entries = [{**subject.label(rings[k]), "size": size} for k in columns]
        values = scanned.rings[:, columns]
        series.append(Series("ring", entries, values, scanned.frame, scorer.calibration))
    return series


def _charge_series(
    engine: Engine, subject: Subject, points: list[ChargeSite], scanned: Scan, notes: list[str]
) -> Series | None:
    if not points:
        notes.append("The charge probe was skipped: there is no lone pair or conjugated ring.")
        return None
    entries = [
        {**subject.label(point.atoms), "kind": "ring face" if point.is_face else "atom", "flag": ""}
        for point in points
    ]
    values = KCAL_PER_MOL_PER_EV * scanned.charge_sites
    return Series("charge", entries, values, scanned.frame, engine.model.calibrations.get("charge"))


def _proton_series(
    engine: Engine, subject: Subject, scanned: Scan, notes: list[str], progress: Progress
) -> Series | None:
    if (obstacle := protons.obstacle(engine, subject)) is not None:
        notes.append(f"The proton probe was skipped: {obstacle}.")
        return None
    found = protons.probe_frames(engine, subject, scanned.kept, partial(progress, "Protons"))
    if not found.host_is_stable:
        notes.append(
            "This form of the molecule is not stable in vacuum, as is usual for zwitterions. The "
            "proton affinities are for it with its bonds held, so trust only their order."
        )
    if found.n_screened_out:
        notes.append(
            f"{found.n_screened_out} proton sites were too weak in a rigid screen to list."
        )
    entries = [
        {**subject.label(atoms), "kind": "atom", "flag": flag}
        for atoms, flag in zip(found.sites, found.flags, strict=True)
    ]
    values, frames = KCAL_PER_MOL_PER_EV * found.binding, np.array(found.frames)
    return Series("proton", entries, values, frames, engine.model.calibrations.get("proton"))


def _atom_table(subject: Subject, scanned: Scan) -> pd.DataFrame:
    columns = {
        "atom": subject.indices,
        "element": [chemical_symbols[number] for number in subject.graph.numbers],
        "relevance": scanned.relevance.mean(axis=0),
        "relevance_error": sampling_error(scanned.relevance),
        "charge": scanned.charges.mean(axis=0),
    }
    return pd.DataFrame(columns)
