"""The rankings against outside references, through `nnpot.analyze` as users call it."""

import argparse
import contextlib
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from ase import Atoms
from scipy.stats import spearmanr

import nnpot
from nnpot.dynamics.basicity import PER_LOG_UNIT, basicity
from nnpot.models.network import Network
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.readouts.probe_fit import affinity_table, basicity_table
from nnpot.training.readouts.ring_fit import (
    BENZENE_DFT,
    crowded,
    fit_readout,
    label_rings,
    read_ring_references,
    ring_examples,
)
from nnpot.units import KCAL_PER_MOL_PER_EV, KJ_PER_MOL_PER_EV

OTHER_SIZES = Path(__file__).parents[1] / "tests/data/ring_mci_other_sizes.jsonl"


def row(own, reference, error=None):
    return {"cases": len(own), "Spearman": spearmanr(own, reference).statistic, "MAE": error}


def ring_scores(model, path):
    """Each reference ring's size, score, HOMA and DFT index."""
    found = []
    for case in map(json.loads, path.read_text().splitlines()):
        atoms = Atoms(case["numbers"], case["positions"], info={"charge": case["charge"]})
        table = nnpot.analyze(atoms, probes=[], template=case["smiles"], model=model).rings
        for ring, mci in zip(case["rings"], case["mci"], strict=True):
            own = table.set_index("atoms").loc[" ".join(map(str, sorted(ring)))]
            found.append((len(ring), own.score, own.homa, mci / BENZENE_DFT))
    return pd.DataFrame(found, columns=["size", "score", "homa", "dft"])


def rings(model, refs):
    table = ring_scores(model, refs / "ring_mci.jsonl")
    others = ring_scores(model, OTHER_SIZES).query("size != 6")
    for size, part in [("5 and 6", table), *pd.concat([table, others]).groupby("size")]:
        error = (part.score - part.dft).abs().mean()
        yield f"rings of {size} against DFT", row(part.score, part.dft, error)
    yield "HOMA against DFT", row(*table.dropna()[["homa", "dft"]].T.to_numpy())

    table = pd.read_csv(refs / "five_rings.csv")
    table["own"] = [ring_score(smiles, model) for smiles in table["smiles"]]
    for column, sign in {"ase_kcal_mol": 1, "nics1_ppm": -1}.items():
        part = table.dropna(subset=["own", column])
        yield f"five-membered rings against {column}", row(part["own"], sign * part[column])
    table = pd.read_csv(refs / "pah_rings.csv").dropna(subset="pdi_e")
    own = [ring_score(case.smiles, model, case.ring_atoms) for case in table.itertuples()]
    yield "fused rings against PDI", row(own, table["pdi_e"])


def ring_score(smiles, model, atoms=None):
    """Of the ring with these atoms, or else the first. NaN if the model does not cover it."""
    try:
        table = nnpot.analyze(smiles, probes=[], model=model).rings.set_index("atoms")
    except nnpot.InputError:
        return np.nan
    return (
        table.score.iloc[0]
        if atoms is None
        else table.score[" ".join(sorted(atoms.split(), key=int))]
    )


def control(model, refs, labels):
    """The same read-out, fitted in the same way, on a network of random weights."""
    blank = replace(model, network=Network(model.network.shape, seed=1))
    engine, left_out = (
        Engine(blank, compile="wait"),
        read_ring_references(refs / "ring_mci.jsonl")[1],
    )
    data = Dataset.load(labels).split()[0]
    labelled = label_rings(data.select(np.flatnonzero(~np.isin(data.group, left_out))), 6000, int)
    readout = fit_readout(*ring_examples(engine, labelled + crowded(labelled, model.elements)))
    table = ring_scores(replace(blank, ring_readout=readout), refs / "ring_mci.jsonl")
    for size, part in [("5 and 6", table), *table.groupby("size")]:
        error = (part.score - part.dft).abs().mean()
        yield f"untrained network, rings of {size}", row(part.score, part.dft, error)


def halogenation(model, refs):
    table, right, start = pd.read_csv(refs / "eas_regiosqm.csv", dtype=str), [], time.process_time()
    for case in table.itertuples():
        with contextlib.suppress(nnpot.InputError):
            first = best(case.smiles, "electrophile", model).atoms.iloc[:1]
            right.append(bool({*" ".join(first).split()} & {*case.site_atoms.split()}))
    seconds = (time.process_time() - start) / len(right)
    yield (
        "halogenation site ranked first",
        {"cases": len(right), "share": np.mean(right), "seconds": seconds},
    )


def hydrogen_bonds(model, refs):
    table = basicity_table(Engine(model), refs / "pkbhx.csv")
    table = table[~table["fitted"] & table["site_element"].isin(["N", "O"])]
    own = [basicity(terms, model.calibrations["donor"].weights)[0] for terms in table["terms"]]
    table = table.assign(own=own, charge=[terms["point charge"][0] for terms in table["terms"]])
    for name, part in [("N and O", table), *table.groupby("site_element")]:
        error = (part["own"] - part["measured"]).abs().mean() / PER_LOG_UNIT
        yield f"donor against pKBHX, {name}", row(part["own"], part["measured"], error)
    yield "the binding of HF alone against pKBHX", row(table["raw"], table["measured"])
    yield "the point charge alone against pKBHX", row(table["charge"], table["measured"])


def donors(model, data):
    arrays = dict(np.load(data / "ncia_hb375.npz"))
    batch = Batch.of_molecules(
        arrays["numbers"], arrays["positions"], arrays["n_atoms"].astype(int), 0 * arrays["n_atoms"]
    )
    structures = dict(zip(arrays["name"], batch.to_atoms(), strict=True))
    table = pd.read_csv(data / "ncia_hb375_reactions.csv").query("distance_scale == 1")
    table = table[table["system"].str.endswith(" ammonia") & table["subset"].isin(["OH-N", "NH-N"])]
    own = np.array(
        [best(structures[names.split()[1]], "acceptor", model).score[0] for names in table["names"]]
    )
    reference = -table["reference_kcal_mol"]
    yield "acceptor against CCSD(T), kcal/mol", row(own, reference, np.abs(own - reference).mean())


def protons(model, refs):
    table = affinity_table(Engine(model), refs / "proton_affinity.csv")
    unseen = table[~table["fitted"]]
    own = unseen["raw"] + model.calibrations["proton"].shift
    error = np.abs(own - unseen["measured"]).mean() * KJ_PER_MOL_PER_EV / KCAL_PER_MOL_PER_EV
    yield "proton affinity, kJ/mol", row(own, unseen["measured"], error)
    choices = table[table["site_basis"] == "recalled"]
    right = [
        bool(
            set(best(case.smiles, "proton", model).atoms.iloc[0].split())
            & set(case.site_atoms.split())
        )
        for case in choices.itertuples()
    ]
    yield "accepted protonation site ranked first", {"cases": len(right), "share": np.mean(right)}


def faces(model, refs):
    table = pd.read_csv(refs / "cation_pi.csv").query("provenance == 'opened'")
    found = [
        best(smiles, "charge", model).query("kind == 'ring face'") for smiles in table["smiles"]
    ]
    table["own"] = [face.score.max() for face in found]
    for cation, part in [*table.groupby("cation"), ("all three cations", table)]:
        yield f"ring face against cation-π, {cation}", row(part["own"], part["value"])


def best(smiles, probe, model):
    return nnpot.analyze(smiles, probes=[probe], model=model).sites


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refs", type=Path, required=True, help="folder of reference tables")
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    parser.add_argument("--data", type=Path, help="folder of reference data sets, for `acceptor`")
    parser.add_argument("--labels", type=Path, help="the model's labels, for the untrained control")
    parser.add_argument("--only", nargs="+", help="some of the functions in this file")
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = nnpot.load(args.model)
    Engine(model, compile="wait")
    parts = [(part, args.refs) for part in (rings, protons, halogenation, hydrogen_bonds, faces)]
    parts += [(donors, args.data)] * bool(args.data) + [(control, args.refs, args.labels)] * bool(
        args.labels
    )
    rows = {
        name: values
        for part, *folders in parts
        if part.__name__ in (args.only or [part.__name__])
        for name, values in part(model, *folders)
    }
    print(pd.DataFrame.from_dict(rows, orient="index").astype(float).round(3).to_string(na_rep="-"))


if __name__ == "__main__":
    main()
