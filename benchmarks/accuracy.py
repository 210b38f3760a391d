"""Errors against coupled-cluster energies, and against the teacher on validation molecules."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from rdkit import Chem
from scipy.stats import spearmanr

from nnpot.chemistry.graph import Graph
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.order import compositions
from nnpot.training.references import less_references
from nnpot.training.uncertainty import Z_OF_COVERAGE, measure_errors, scaling_half
from nnpot.units import KCAL_PER_MOL_PER_EV

ANI_ELEMENTS = (1, 6, 7, 8, 9, 16, 17)
"""The peers' published figures are on structures of these alone."""


def in_training(batch, training):
    """[structures] Whether a training structure has the same molecules, bond for bond."""

    def identities(structures):
        graphs = map(Graph.from_atoms, structures.to_atoms())
        return [Chem.MolToSmiles(graph.to_rdkit()) for graph in graphs]

    alike = np.flatnonzero(np.isin(compositions(training.batch), compositions(batch)))
    return np.isin(identities(batch), identities(training.batch.select(alike)))


def reactions(engine, folder, name, training=None):
    """The set's reactions that the model covers, with ``error``, ``neutral`` and ``ani`` added.

    With `training`, ``seen`` says whether it holds all of a reaction's single molecules.
    """
    arrays, model = dict(np.load(folder / f"{name}.npz")), engine.model
    sizes = arrays["n_atoms"].astype(int)
    charge = arrays.get("charge", 0 * sizes).astype(int)
    batch = Batch.of_molecules(arrays["numbers"], arrays["positions"], sizes, charge)
    electrons = batch.total(batch.numbers) - charge
    covered = (batch.total(~np.isin(batch.numbers, model.elements)) == 0) & (np.abs(charge) <= 2)
    covered &= (electrons % 2 == 0) & (electrons > 0) & (arrays.get("unpaired", 0) == 0)
    part = batch.select(np.flatnonzero(covered))
    energy = np.full(len(batch), np.nan)
    energy[covered] = engine(part).energy + part.total(model.reference_energies(part.numbers))
    ani = batch.total(~np.isin(batch.numbers, ANI_ELEMENTS)) == 0

    seen = np.zeros(len(batch), dtype=bool)
    if training is not None:
        dimers = [len(Graph.from_atoms(atoms).fragments) > 1 for atoms in part.to_atoms()]
        seen[covered] = in_training(part, training) | dimers

    row_of = {structure: row for row, structure in enumerate(arrays["name"])}
    table = pd.read_csv(folder / f"{name}_reactions.csv")
    rows = [[row_of[structure] for structure in names.split()] for names in table["names"]]
    factors = [np.array(text.split(), dtype=float) for text in table["stoichiometry"]]
    predicted = [KCAL_PER_MOL_PER_EV * f @ energy[r] for f, r in zip(factors, rows, strict=True)]
    return table.assign(
        error=np.abs(predicted - table["reference_kcal_mol"]),
        neutral=[not charge[r].any() for r in rows],
        seen=[seen[r].all() for r in rows],
        ani=[ani[r].all() for r in rows],
    ).dropna(subset="error")


def reference_errors(engine, folder, training=None):
    torsions, conformers = (
        reactions(engine, folder, name) for name in ("torsions59", "hutchison_conformers")
    )
    gmtkn, hydrogen_bonds = (
        reactions(engine, folder, name, training) for name in ("gmtkn55", "ncia_hb375")
    )
    sets = {
        "torsions59, neutral": torsions.query("ani and neutral"),
        "torsions59, charged": torsions.query("ani and not neutral"),
        "torsions59, with P": torsions.query("not ani"),
        "Hutchison, neutral": conformers.query("ani and neutral"),
        "Hutchison, charged": conformers.query("ani and not neutral"),
        "Hutchison, with P or Br": conformers.query("not ani"),
        "HB375 at equilibrium": hydrogen_bonds.query("distance_scale == 1"),
        **{
            subset: gmtkn[gmtkn["ani"] & (gmtkn["subset"] == subset)]
            for subset in ("S66", "TAUT15", "ISO34", "Amino20x4", "PCONF21")
        },
    }
    rows = {name: {"rows": len(t), "MAE, kcal/mol": t["error"].mean()} for name, t in sets.items()}
    for name, table in sets.items() if training is not None else ():
        for label, part in (("seen", table[table["seen"]]), ("unseen", table[~table["seen"]])):
            rows[name] |= {f"{label} rows": len(part), label: part["error"].mean()}
    return pd.DataFrame.from_dict(rows, orient="index")


def teacher_errors(engine, labels):
    model = engine.model
    data = less_references(Dataset.load(labels).split()[1], model)
    batch, result = data.batch, engine(data.batch)
    force = batch.total(np.abs(result.forces - data.labels.forces).sum(1) / 3)
    energy = np.abs(result.energy - data.labels.energy)
    groups = {"all": np.ones(len(data), dtype=bool)}
    groups.update({kind: data.kind == kind for kind in np.unique(data.kind)})
    for symbol, number in {"P": 15, "Br": 35, "I": 53}.items():
        groups[f"with {symbol}"] = batch.total(batch.numbers == number) > 0
    rows = {
        name: {
            "structures": rows.sum(),
            "force MAE, meV/Å": 1000 * force[rows].sum() / batch.sizes[rows].sum(),
            "energy MAE, meV": 1000 * energy[rows].mean(),
        }
        for name, rows in groups.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def calibration(engine, labels):
    """On the validation molecules that did not set the committees' scale."""
    validation = Dataset.load(labels).split()[1]
    unseen = validation.select(np.flatnonzero(~scaling_half(validation)))
    rows = {}
    for name, (last, errors, *_) in measure_errors(engine, unseen).items():
        spread = engine.model.uncertainty(name, last)
        rows[name] = {
            "inside the 90% interval": (np.abs(errors) < Z_OF_COVERAGE * spread[:, None]).mean(),
            "Spearman": spearmanr(spread, np.linalg.norm(errors, axis=1)).statistic,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="folder of reference data sets")
    parser.add_argument("--labels", type=Path, help="the labels of recipes/organic.py")
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    args = parser.parse_args()
    engine = Engine(args.model, compile="wait")
    training = Dataset.load(args.labels).split()[0] if args.labels else None
    if args.data:
        print(reference_errors(engine, args.data, training).round(2).to_string())
    if args.labels:
        print(teacher_errors(engine, args.labels).round(0).to_string())
        print(calibration(engine, args.labels).round(3).to_string())


if __name__ == "__main__":
    main()
