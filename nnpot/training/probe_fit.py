"""Calibrating the probes, and measuring their errors."""

from __future__ import annotations

import csv
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.smiles import embed, parse_smiles
from nnpot.dynamics.adducts import bind, relax_hosts, screen
from nnpot.dynamics.point_charge import charge_binding, charge_sites
from nnpot.dynamics.probes import PROBES
from nnpot.errors import InputError
from nnpot.models.model import Calibration
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_batch
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.units import KCAL_PER_MOL_PER_EV, KJ_PER_MOL_PER_EV

PROTON = PROBES["proton"]


def affinity_table(engine: Engine, path: Path) -> pd.DataFrame:
    """The table's rows that the model covers and that name a site; see docs/formats.md.

    They gain ``measured`` and ``raw`` in kcal/mol, and ``fitted``, which marks the half, chosen by
    a hash of the SMILES, that the shift is fitted to.
    """
    try:
        options = {"sep": None, "engine": "python", "skipinitialspace": True}
        table = pd.read_csv(path, dtype=str, encoding="utf-8-sig", **options)
        table = table.rename(columns=lambda name: name.strip().lower()).dropna(subset="site_atoms")
        molecules = [parse_smiles(str(smiles)) for smiles in table["smiles"]]
        if set(table["unit"]) != {"kJ/mol"}:
            raise ValueError("the unit is not kJ/mol throughout")
        sites = [tuple(map(int, text.split())) for text in table["site_atoms"]]
        measured = table["value"].astype(float) * KCAL_PER_MOL_PER_EV / KJ_PER_MOL_PER_EV
        if not np.isfinite(measured).all():
            raise ValueError("a value is missing")
    except (ValueError, KeyError, csv.Error) as error:
        raise InputError(
            f"{path} is not a table of proton affinities ({error!r}). It needs the columns smiles, "
            "site_atoms, value and unit."
        ) from None
    rows, structures, graphs = [], [], []
    for row, molecule in enumerate(molecules):
        try:
            atoms = embed(molecule)
            check_batch(engine.model, Batch.from_atoms([atoms]))
        except InputError:
            continue
        if set(sites[row]) <= set(PROTON.sites(graph := Graph.from_atoms(atoms))):
            rows.append(row)
            structures.append(atoms)
            graphs.append(graph)
    fitted = np.array([zlib.crc32(text.encode()) % 2 == 0 for text in table["smiles"]])
    if len(set(fitted[rows])) < 2:
        raise InputError(f"The model covers too few molecules of {path}. Add more rows.")
    hosts = zip(relax_hosts(engine, structures, graphs), rows, strict=True)
    poses = [(host, *screen(engine, PROTON, host, [sites[row]])[0][:2]) for host, row in hosts]
    raw = [KCAL_PER_MOL_PER_EV * adduct.binding for adduct in bind(engine, PROTON, poses)]
    return table.assign(measured=measured, fitted=fitted).iloc[rows].assign(raw=raw)


def calibrate_proton(table: pd.DataFrame) -> Calibration:
    """One constant, which stands for zero-point and thermal energy, from `affinity_table`."""
    missing = table["measured"] - table["raw"]
    shift = float(missing[table["fitted"]].median())
    errors = missing[~table["fitted"]] - shift
    return Calibration.of(errors, "kcal/mol", "the measured proton affinities", shift=shift)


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
