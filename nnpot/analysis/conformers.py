"""Choosing the structure to start from: the nearest minimum, or the lowest of a search."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from ase import Atoms
from rdkit import Chem

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.isomers import conformers, tautomers
from nnpot.chemistry.template import apply_template, matching_atoms, plain_smiles, to_molecule
from nnpot.dynamics.relax import relax
from nnpot.errors import InputError
from nnpot.external.lookup import AnyEngine
from nnpot.reading.subject import Subject
from nnpot.runtime.engine import Engine
from nnpot.units import KCAL_PER_MOL_PER_EV

ROUGH_FMAX, ROUGH_STEPS = 0.03, 80
"""eV/Å and steps. They are enough to order conformers; only the best is taken further."""


def relaxed(engine: AnyEngine, subject: Subject) -> Subject:
    """The subject with one frame: the minimum nearest to its first."""
    result = relax(shaper := _shaper(engine), subject.batch(subject.first_frame()[None]))
    graph, notes = Graph.from_atoms(result.batch.to_atoms()[0]), list(subject.notes)
    if shaper is not engine:
        notes.append("The model was trained without forces, so the bundled one gave the geometry.")
    if changed := graph.bond_set ^ subject.graph.bond_set:
        listed = ", ".join(
            subject.label(pair)["atoms"].replace(" ", "-") for pair in sorted(changed)
        )
        notes.append(
            f"The input is not stable in vacuum: bonds formed or broke as it relaxed "
            f"({listed}). The results are for the new structure."
        )
    if not result.converged.all():
        notes.append("The relaxation stopped before it reached a minimum.")
    graph = graph if changed else subject.graph
    return replace(subject.alone(graph, [result.batch.positions[None]]), notes=notes)


def _shaper(engine: AnyEngine) -> AnyEngine:
    """A model that has seen only energies, as of minima, does not know where the minima are."""
    if isinstance(engine, Engine) and {"energy", "force"} & {*engine.model.calibrations} == {
        "energy"
    }:
        return Engine(device=engine.device)
    return engine


def searched(
    engine: AnyEngine, subject: Subject, *, with_tautomers: bool, holding: Chem.Mol | None = None
) -> Subject:
    """The subject with one frame: the lowest minimum of its conformers, or those of its tautomers.

    Heavy atoms keep their indices. Other tautomers compete only if they match the query `holding`.
    """
    given = subject.first_frame()
    if subject.lewis is None:
        raise InputError("No bond orders fit the structure, so it cannot be searched. Give SMILES.")
    molecule = subject.sketch or to_molecule(subject.graph, subject.lewis, given)
    forms = [molecule, *(tautomers(molecule) if with_tautomers else ())]
    forms[1:] = [form for form in forms[1:] if holding is None or matching_atoms(form, holding)]
    starts = [(0, given), *((k, own) for k, form in enumerate(forms) for own in conformers(form))]
    batch = subject.batch(np.array([positions for _, positions in starts]))
    result = relax(_shaper(engine), batch, fmax=ROUGH_FMAX, max_steps=ROUGH_STEPS)
    graphs, ends = [Graph.from_rdkit(form) for form in forms], result.batch.to_atoms()
    energies = np.where(
        [_is_intact(end, graphs[form]) for (form, _), end in zip(starts, ends, strict=True)],
        result.energy,
        np.inf,
    )
    best = int(energies.argmin())
    form = starts[best][0]
    graph = graphs[form] if form else subject.graph
    start = subject.alone(
        graph, [(ends[best].positions if np.isfinite(energies[best]) else given)[None]]
    )
    note = f"The search took the lowest in vacuum of {len(starts)} conformers"
    if with_tautomers:
        note += f" of {len(forms)} tautomer{'s' * (len(forms) > 1)}"
    as_given = energies[[k == 0 for k, _ in starts]].min()
    if form:
        start = replace(start, stated=apply_template(graph, forms[form])[1])
        if np.isfinite(gain := KCAL_PER_MOL_PER_EV * (as_given - energies[best])):
            note += f", {gain:.1f} kcal/mol below the one given"
    if len(graph.fragments) > 1:
        note += ", but tried only one arrangement of the separate molecules"
    found = relaxed(engine, start)
    return replace(found, notes=[f"{note}.", *found.notes])


def smiles_of(subject: Subject, positions: np.ndarray) -> str:
    """The tautomer and stereoisomer that a frame holds."""
    return plain_smiles(to_molecule(subject.graph, subject.lewis, positions))


def _is_intact(atoms: Atoms, graph: Graph) -> bool:
    return Graph.from_atoms(atoms).bond_set == graph.bond_set
