"""`rank`: ordering a library of molecules by their rings, their sites or their stability."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from ase import Atoms
from rdkit import Chem, rdBase

from nnpot.analysis.conformers import searched, smiles_of
from nnpot.analysis.pipeline import analyze_subject
from nnpot.analysis.sites import probe_names
from nnpot.analysis.statistics import ranked
from nnpot.chemistry.template import matching_atoms, to_molecule
from nnpot.errors import InputError, NNPotError
from nnpot.external.lookup import AnyEngine, AnyModel, open_engine
from nnpot.progress import Progress, silent
from nnpot.reading.library import Entry, read_entries
from nnpot.reading.subject import Frames, Subject
from nnpot.units import KCAL_PER_MOL_PER_EV
from nnpot.workers.sharing import Workers

COLUMNS = "among rank name smiles charge atoms score error ties flag entry note".split()
Task = Entry | tuple[Subject, np.ndarray] | NNPotError
"""SMILES to build, a molecule that has been read and its positions, or why it could not be."""


def rank(
    molecules: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    by: str = "rings",
    *,
    group: str | None = None,
    tautomers: bool = False,
    model: AnyModel = None,
    device: str | torch.device = "auto",
    scheduler: str | None = None,
    progress: Progress = silent,
    on_stop: Callable[[pd.DataFrame], None] | None = None,
) -> pd.DataFrame:
    """Order molecules, each at its lowest conformer. Those without a score come last, with a note.

    Parameters
    ----------
    molecules
        SMILES, lists of them, and SDF or other structure files.
    by
        ``"rings"``: each molecule's most aromatic ring of each size. The name of a probe: its
        strongest site. ``"stability"``: minus its energy above its lowest isomer.
        ``"ring-energy"``: minus the summed atomic energies of its lowest ring of each formula.
    group
        SMARTS. Only molecules that hold it are ranked, and only rings and sites that touch it.
    tautomers
        Score each molecule's lowest tautomer, and not the one given.
    scheduler
        The address of a Dask cluster. Without one, a long job uses this machine's cores.
    on_stop
        After Ctrl-C, it is given the ranking of the molecules so far.
    """
    by = by.strip().lower()
    try:
        probes = [] if by in ("rings", "stability", "ring-energy") else probe_names([by])
    except InputError as error:
        raise InputError(f"{error} Or rank by rings, ring-energy or stability.") from None
    with rdBase.BlockLogs():
        query = None if group is None else Chem.MolFromSmarts(group)
    if group is not None and (query is None or not query.GetNumAtoms()):
        raise InputError(f"{group!r} is not valid SMARTS. Write the group as in C(=O)[OH].")
    listed = [molecules] if isinstance(molecules, str | os.PathLike) else list(molecules)
    if not all(isinstance(source, str | os.PathLike) for source in listed):
        raise InputError("Only SMILES and files can be ranked. Write other structures to a file.")
    entries, engine = read_entries(listed), open_engine(model, device=device)
    if by == "ring-energy" and engine.model is None:
        raise InputError("Ring energies are an nnpot model's atomic energies. Give such a model.")
    rows: list[dict[str, object]] = []
    with Workers(scheduler) as workers:
        job = partial(_rows, engine, by, probes, group, tautomers)
        results = workers.map(job, (_task(engine, entry) for entry in entries))
        try:
            for number, entry in enumerate(entries):
                progress("Ranking", number, len(entries))
                rows += [{"entry": number, "name": entry.name, **row} for row in next(results)]
        except KeyboardInterrupt:
            if on_stop is not None and rows:
                on_stop(_table(rows, by))
            raise
    return _table(rows, by)


def _table(rows: list[dict[str, object]], by: str) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"score": float, "error": float})
    if by == "stability":
        table["score"] -= table.groupby("among")["score"].transform("max")
    parts = [ranked(part.assign(sampling_error=0.0)) for _, part in table.groupby("among")]
    table = pd.concat([*parts, table[table["among"].isna()]], ignore_index=True)[COLUMNS]
    text = dict.fromkeys(["among", "smiles", "atoms", "ties", "flag", "note"], "")
    return (
        table.astype(dict.fromkeys(text, object))
        .fillna(text)
        .astype({"rank": "Int64", "charge": "Int64"})
    )


def _task(engine: AnyEngine, entry: Entry) -> Task:
    """Files are read here, since a cluster's workers may not see them."""
    if entry.is_smiles:
        return entry
    try:
        subject = entry.open(engine.model)
        return subject.without_frames(), subject.first_frame()
    except NNPotError as error:
        return error


def _rows(
    engine: AnyEngine, by: str, probes: list[str], group: str | None, tautomers: bool, task: Task
) -> list[dict[str, object]]:
    if isinstance(task, NNPotError):
        return [{"note": str(task)}]
    query = None if group is None else Chem.MolFromSmarts(group)
    try:
        if isinstance(task, Entry):
            subject = task.open(engine.model)
        else:
            subject = replace(task[0], chunks=iter([Frames(np.zeros(1, int), task[1][None])]))
        return list(_score(engine, subject, by, probes, query, tautomers))
    except NNPotError as error:
        return [{"note": str(error)}]


def _score(
    engine: AnyEngine,
    subject: Subject,
    by: str,
    probes: list[str],
    query: Chem.Mol | None,
    tautomers: bool,
) -> Iterator[dict[str, object]]:
    """The molecule's rows, of which there is one at least."""
    if by == "stability" and len(subject.graph.fragments) > 1:
        raise InputError("A mixture's energy depends on its arrangement. Give single molecules.")
    if not tautomers and not len(_matched(subject, query)):
        raise InputError("It does not hold the group.")
    subject = searched(engine, subject, with_tautomers=tautomers, holding=query)
    positions, matched = subject.first_frame(), _matched(subject, query)
    if not len(matched):
        raise InputError("Its lowest form does not hold the group.")
    result = analyze_subject(engine, subject.alone(subject.graph, [positions[None]]), probes)
    row = {
        "smiles": smiles_of(subject, positions),
        "charge": subject.charge,
        "note": " ".join(result.notes),
    }
    if by == "stability":
        energy, error = KCAL_PER_MOL_PER_EV * result.frames[["energy", "energy_std"]].iloc[0]
        charge = f", charge {subject.charge:+d}" * bool(subject.charge)
        among = result.structure.get_chemical_formula() + charge
        yield {**row, "among": among, "score": -energy, "error": error}
        return
    table = result.sites if probes else result.rings
    table = table[
        np.array(
            [np.isin(np.array(atoms.split(), int), matched).any() for atoms in table["atoms"]], bool
        )
    ]
    if table.empty:
        yield {**row, "note": f"{row['note']} It has no such {'site' if probes else 'ring'}."}
    if by == "ring-energy":
        # Each element has its own zero, so only rings of one formula compare.
        formulas = [
            Atoms(own.split()).get_chemical_formula() + " rings" for own in table["elements"]
        ]
        scores = -KCAL_PER_MOL_PER_EV * table["energy"] * table["size"]
        table = table.assign(among=formulas, score=scores, error=np.nan).sort_values("score")
        best = table.drop_duplicates("among", keep="last")[["among", "atoms", "score", "error"]]
        yield from ({**row, **own} for own in best.to_dict("records"))
        return
    for key, part in table.groupby("probe" if probes else "size"):
        best = part.iloc[0][["atoms", "score", "error", "flag"]].to_dict()
        yield {**row, **best, "among": key if probes else f"{key}-membered rings"}


def _matched(subject: Subject, query: Chem.Mol | None) -> np.ndarray:
    """The indices in the input of the atoms in any match of the query, and of their hydrogens."""
    if query is None:
        return subject.indices
    graph = subject.graph
    atoms = matching_atoms(to_molecule(graph, subject.lewis), query)
    atoms |= {
        other for atom in atoms for other in graph.neighbours[atom] if graph.numbers[other] == 1
    }
    return subject.indices[sorted(atoms)]
