"""Calibrating the probes, and measuring their errors."""

from __future__ import annotations

import csv
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.smiles import embed, parse_smiles
from nnpot.dynamics.adducts import Host, bind, relax_hosts, screen
from nnpot.dynamics.basicity import PER_LOG_UNIT, basicity, basicity_terms
from nnpot.dynamics.point_charge import charge_binding, charge_sites
from nnpot.dynamics.probes import PROBES, Probe
from nnpot.errors import InputError
from nnpot.models.model import Calibration
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_batch
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.references import less_references
from nnpot.units import KCAL_PER_MOL_PER_EV, KJ_PER_MOL_PER_EV

PROTON, DONOR, ACCEPTOR = (PROBES[name] for name in ("proton", "donor", "acceptor"))
FEWEST_CASES = 5


def affinity_table(engine: Engine, path: Path) -> pd.DataFrame:
    """The rows of a table of proton affinities that the model covers; see docs/formats.md.

    They gain ``measured`` and ``raw`` in kcal/mol, and ``fitted``, which marks the half, chosen by
    a hash of the SMILES, that a calibration is fitted to.
    """
    table, placements = _screened(engine, path, PROTON, "kJ/mol")
    adducts = bind(engine, PROTON, [placement[:3] for placement in placements])
    return table.assign(
        measured=table["measured"] * KCAL_PER_MOL_PER_EV / KJ_PER_MOL_PER_EV,
        raw=[KCAL_PER_MOL_PER_EV * adduct.binding for adduct in adducts],
    )


def basicity_table(engine: Engine, path: Path) -> pd.DataFrame:
    """The same for the donor probe and a table of pKBHX, in eV, with each site's ``terms``."""
    table, placements = _screened(engine, path, DONOR, "log10 K")
    terms = [
        basicity_terms(
            engine,
            host.graph,
            hosts := Batch.from_atoms([host.atoms]),
            engine(hosts).charges[None],
            site,
            np.array([binding]),
            pose[None],
        )
        for host, site, pose, binding in placements
    ]
    raw = [binding for *_, binding in placements]
    return table.assign(measured=PER_LOG_UNIT * table["measured"], raw=raw, terms=terms)


def _screened(
    engine: Engine, path: Path, probe: Probe, unit: str
) -> tuple[pd.DataFrame, list[tuple[Host, int, np.ndarray, float]]]:
    """The rows that name a site of the probe, and for each its minimum and the `screen` of that."""
    try:
        options = {"sep": None, "engine": "python", "skipinitialspace": True}
        table = pd.read_csv(path, dtype=str, encoding="utf-8-sig", **options)
        table = table.rename(columns=lambda name: name.strip().lower()).dropna(subset="site_atoms")
        molecules = [parse_smiles(str(smiles)) for smiles in table["smiles"]]
        if set(table["unit"]) != {unit}:
            raise ValueError(f"the unit is not {unit} throughout")
        sites = [tuple(map(int, text.split())) for text in table["site_atoms"]]
        measured = table["value"].astype(float)
        if not np.isfinite(measured).all():
            raise ValueError("a value is missing")
    except (ValueError, KeyError, csv.Error) as error:
        raise InputError(
            f"{path} is not a table of measured sites ({error!r}). It needs the columns smiles, "
            "site_atoms, value and unit."
        ) from None
    rows, structures, graphs = [], [], []
    for row, molecule in enumerate(molecules):
        try:
            atoms = embed(molecule)
            check_batch(engine.model, Batch.from_atoms([atoms]))
        except InputError:
            continue
        if set(sites[row]) <= set(probe.sites(graph := Graph.from_atoms(atoms))):
            rows.append(row)
            structures.append(atoms)
            graphs.append(graph)
    fitted = np.array([zlib.crc32(text.encode()) % 2 == 0 for text in table["smiles"]])
    if len(set(fitted[rows])) < 2:
        raise InputError(f"The model covers too few molecules of {path}. Add more rows.")
    hosts = zip(relax_hosts(engine, structures, graphs), rows, strict=True)
    placements = [(host, *screen(engine, probe, host, [sites[row]])[0]) for host, row in hosts]
    return table.assign(measured=measured, fitted=fitted).iloc[rows], placements


def calibrate_proton(table: pd.DataFrame) -> Calibration:
    """One constant, which stands for zero-point and thermal energy, from `affinity_table`."""
    missing = table["measured"] - table["raw"]
    shift = float(missing[table["fitted"]].median())
    errors = missing[~table["fitted"]] - shift
    return Calibration.of(errors, "kcal/mol", "the measured proton affinities", shift=shift)


def calibrate_donor(table: pd.DataFrame) -> Calibration:
    """The weights of the terms in `basicity_table`. A rare kind of atom keeps a small offset."""
    fitted = table[table["fitted"] & (table["raw"] > 0)]
    terms = pd.DataFrame(
        [{name: v[0] for name, v in own.items()} for own in fitted["terms"]]
    ).fillna(0)
    is_offset = ~terms.columns.isin(["HF", "push", "point charge", "any atom"])
    matrix = np.r_[terms.to_numpy(), np.diag(is_offset)]
    solution = np.linalg.lstsq(matrix, np.r_[fitted["measured"], 0 * is_offset])[0]
    weights, unseen = (
        dict(zip(terms.columns, solution.tolist(), strict=True)),
        table[~table["fitted"]],
    )
    errors = [basicity(own, weights)[0] for own in unseen["terms"]] - unseen["measured"]
    found = Calibration.of(KCAL_PER_MOL_PER_EV * errors, "kcal/mol", "the measured pKBHX")
    return replace(found, weights=weights)


def calibrate_acceptor(engine: Engine, validation: Dataset) -> Calibration | None:
    """The error in binding rigid ammonia, if the labels hold such adducts with their hosts."""
    batch, n_probe = validation.batch, len(ACCEPTOR.numbers)
    data = less_references(validation, engine.model)
    row_of = {own.tobytes(): row for row, own in enumerate(batch.split(batch.positions))}
    pairs = []
    for row, atoms in enumerate(batch.to_atoms()):
        host = row_of.get(atoms.positions[:-n_probe].tobytes())
        if host is not None and tuple(atoms.numbers[-n_probe:]) == ACCEPTOR.numbers:
            pairs += [row, host]
    if len(pairs) < 2 * FEWEST_CASES:
        return None
    adducts, hosts = engine(batch.select(np.array(pairs))).energy.reshape(-1, 2).T
    errors = KCAL_PER_MOL_PER_EV * (adducts - hosts + np.diff(data.labels.energy[pairs])[::2])
    # A pose that clashes is never a site's score.
    errors = errors[adducts < hosts + engine(Batch.from_atoms([ACCEPTOR.alone()])).energy]
    if len(errors) < FEWEST_CASES:
        return None
    return Calibration.of(errors, "kcal/mol", "the ammonia adducts in the validation labels")


def calibrate_charge(engine: Engine, validation: Dataset) -> Calibration:
    """The test charge in the model's field, against the same in that of the labelled charges."""
    batch, errors = validation.batch, []
    both = np.c_[engine(batch).charges, validation.labels.charges]
    for atoms, charges in zip(batch.to_atoms(), batch.split(both), strict=True):
        graph, twice = Graph.from_atoms(atoms), np.array([atoms.positions] * 2)
        for site in charge_sites(graph):
            own, labelled = charge_binding(graph, site, twice, charges.T)
            errors.append(KCAL_PER_MOL_PER_EV * (own - labelled))
    return Calibration.of(errors, "kcal/mol", "the sites in the validation labels")
