"""`analyze`: from any input to ranked rings and sites."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from ase.data import chemical_symbols

from nnpot.analysis.conditions import recorded_conditions, with_conditions
from nnpot.analysis.conformers import relaxed
from nnpot.analysis.details import EXPLAINED_FRAMES, Details
from nnpot.analysis.explanation import attached_model
from nnpot.analysis.pocket import Pocket
from nnpot.analysis.provenance import describe_model, versions
from nnpot.analysis.relevance import check_rule
from nnpot.analysis.results import RESIDUE_COLUMNS, RING_COLUMNS, SITE_COLUMNS, Analysis
from nnpot.analysis.rings import RingScorer
from nnpot.analysis.scan import Scan, Scanner
from nnpot.analysis.scene import atom_names, surroundings
from nnpot.analysis.sites import Prober, probe_names
from nnpot.analysis.statistics import evenly, joined_ranking
from nnpot.dynamics.point_charge import charge_sites
from nnpot.dynamics.probes import PROBES
from nnpot.errors import InputError
from nnpot.external.lookup import AnyEngine, AnyModel, open_engine
from nnpot.models.propagation import DEFAULT_RULE
from nnpot.progress import Progress, silent
from nnpot.reading.source import Reading, Source, Top, is_smiles, open_source
from nnpot.reading.subject import Subject
from nnpot.runtime.engine import Engine
from nnpot.workers.sharing import Workers


def analyze(
    source: Source,
    top: Top = None,
    select: str | None = None,
    charge: int | None = None,
    probes: Sequence[str] | None = None,
    *,
    around: float | None = None,
    template: str | os.PathLike[str] | None = None,
    elements: Mapping[str, str] | None = None,
    stride: int = 1,
    rule: str = DEFAULT_RULE,
    model: AnyModel = None,
    device: str | torch.device = "auto",
    scheduler: str | None = None,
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
        The atoms to analyse, in mdtraj's syntax; cut bonds are capped. The default is everything,
        or in a box of water, the solute.
    charge
        Their total charge. The default is what the input states, or else what its bonds imply.
    probes
        Among ``proton``, ``electrophile``, ``donor``, ``acceptor``, ``charge``, and ``atom`` or
        ``atom:O``. The default is all but the last, and ``[]`` gives rings only.
    around : Å
        Keep the residues within this distance in the calculation, and give their interactions.
    template
        SMILES or an SDF file that gives the selected molecules' bond orders and charges.
    elements
        By atom name, an element's symbol, or ``"none"`` for a virtual site.
    stride
        Use only every so many frames.
    rule
        Of relevance: ``"0"``, ``"epsilon"``, ``"gamma"`` or ``"z+"``. See `nnpot.explain`.
    model
        The default is that of the nnpot calculator on the atoms, or else the bundled one. An ASE
        calculator or a torch module gives only the probes that are differences of energies.
    scheduler
        The address of a Dask cluster. Without one, a long job uses this machine's cores.
    """
    names = probe_names(probes)
    rule = check_rule(rule, baselines=False)
    reading = Reading(
        top=top,
        select=select,
        charge=charge,
        template=template,
        elements=elements or {},
        stride=stride,
    )
    engine = open_engine(attached_model(source) if model is None else model, device=device)
    if select is not None and isinstance(source, str) and is_smiles(source):
        whole = relaxed(engine, open_source(source, engine.model))
        subject = open_source(whole.atoms(whole.first_frame()), engine.model, reading)
        subject = replace(subject, name=whole.name)
    elif (subject := open_source(source, engine.model, reading)).built:
        subject = relaxed(engine, subject)
    with Workers(scheduler) as workers:
        analysis = analyze_subject(
            engine, subject, names, progress, rule=rule, around=around, workers=workers
        )
    return with_conditions(analysis, *recorded_conditions(source))


def analyze_subject(
    engine: AnyEngine,
    subject: Subject,
    probes: Sequence[str],
    progress: Progress = silent,
    *,
    rule: str = DEFAULT_RULE,
    around: float | None = None,
    workers: Workers | None = None,
) -> Analysis:
    """`analyze`, for an input that is open. Without `workers` it stays in this process."""
    workers = workers or Workers(local=False)
    scorer, own = RingScorer(engine, subject), slice(subject.n_own)
    pocket, notes = None, list(subject.notes)
    if not isinstance(engine, Engine):
        if around is not None:
            raise InputError(f"around needs an nnpot model. Leave it out with {engine.name}.")
        notes.append(
            f"{engine.name} gave the energies. Relevance, uncertainties and the charge and atom "
            "probes need nnpot's own layers, so they are left out."
        )
        probes = [name for name in probes if name in PROBES and PROBES[name].numbers]
    elif around is not None:
        pocket = Pocket(engine, subject, around)
    if isinstance(engine, Engine) and not engine.model.has_charges and "charge" in probes:
        notes.append("The charge probe was skipped: the model was trained without atomic charges.")
        probes = [name for name in probes if name != "charge"]
    points = charge_sites(subject.graph, subject.n_own) if "charge" in probes else []
    scanner = Scanner(engine, subject, scorer, points, rule, pocket)
    scanned = scanner.scan(lambda done: progress("Scanning frames", done, None), workers)
    prober = Prober(engine, subject, scanned, progress, workers)
    sample = np.array([frame.positions for frame in prober.frames])
    rings = scorer.series(scanned.rings, scanned.frame, scanned.means, sample)
    sites = [found for name in probes if (found := prober.series(name)) is not None]
    residues = pd.DataFrame(columns=RESIDUE_COLUMNS)
    if pocket is not None:
        progress("Residues", 0, 1)
        residues = pocket.interactions(prober.frames)

    index = pd.Index(scanned.frame, name="frame")
    columns = {name: getattr(scanned, name) for name in ("energy", "energy_std", "force_std")}
    frames = pd.DataFrame(columns, index).assign(unfamiliar=scanned.unfamiliar)
    frames = pd.concat([frames, *(series.by_frame() for series in rings + sites)], axis=1)
    atoms = {
        "atom": subject.indices[own],
        "element": [chemical_symbols[number] for number in subject.graph.numbers[own]],
        "relevance": scanned.means["relevance"][own],
        "relevance_error": scanned.relevance_error[own],
        "charge": scanned.means["charges"],
    }
    has_rest = pocket is not None or subject.n_own < len(subject.indices)
    names = [*subject.indices[own].tolist(), *["rest"] * has_rest]
    residue_of = (
        subject.system.residue_of[subject.piece.indices[own]] if subject.system.named else []
    )
    first = scanned.kept[0].positions
    return Analysis(
        name=subject.name,
        rings=joined_ranking(rings, RING_COLUMNS),
        sites=joined_ranking(sites, SITE_COLUMNS),
        residues=residues,
        atoms=pd.DataFrame(atoms),
        frames=frames.rename_axis("frame"),
        relevance=pd.DataFrame(scanned.relevance[:, : len(names)], index, names, copy=False),
        structure=subject.atoms(first),
        graph=subject.graph,
        lewis=subject.stated,
        positions=scanned.positions,
        charges=scanned.charges,
        names=atom_names(subject),
        surroundings=surroundings(subject, scanned.kept[0], residues, around),
        versions=versions(),
        model=describe_model(engine),
        level_of_theory=engine.model.level_of_theory if isinstance(engine, Engine) else engine.name,
        notes=[*notes, *_notes(subject, scanned, scorer, pocket), *prober.notes],
        details=Details(
            engine=engine,
            subject=subject.without_frames(),
            frames=np.array([first, *evenly(sample, EXPLAINED_FRAMES)]),
            rings=scorer.rings,
            sites=prober.best,
            residues=[np.flatnonzero(residue_of == r) for r in np.unique(residue_of)],
            probes=[series.name for series in sites],
            rule=rule,
        ),
    )


def _notes(
    subject: Subject, scanned: Scan, scorer: RingScorer, pocket: Pocket | None
) -> Iterator[str]:
    if pocket is not None:
        yield from pocket.notes()
    elif subject.system.pbc.any() or subject.piece.n_real < len(subject.system.indices):
        yield "The atoms were analysed alone, without surroundings or periodic images."
    if left_out := scanned.n_read - len(scanned.frame):
        yield f"{left_out} of {scanned.n_read} frames were left out, because their bonds differ."
    if (unfamiliar := scanned.unfamiliar).any():
        worst = np.where(unfamiliar, scanned.force_std, -1).argmax()
        yield (
            f"{unfamiliar.sum()} of {len(unfamiliar)} frames lie outside what the model knows, "
            f"worst at atom {scanned.least_certain[worst]} in frame {scanned.frame[worst]}. "
            "Their errors may be larger than stated."
        )
    if scorer.note:
        yield scorer.note
