"""The rankings against outside references, through `nnpot.analyze` as users call it."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from ase import Atoms
from scipy.stats import spearmanr

import nnpot
from nnpot.runtime.engine import Engine
from nnpot.training.probe_fit import affinity_table
from nnpot.training.ring_fit import BENZENE_DFT
from nnpot.units import KCAL_PER_MOL_PER_EV, KJ_PER_MOL_PER_EV


def row(own, reference, error=None):
    return {"cases": len(own), "Spearman": spearmanr(own, reference).statistic, "MAE": error}


def rings(model, refs):
    found = []
    for line in (refs / "ring_mci.jsonl").read_text().splitlines():
        case = json.loads(line)
        atoms = Atoms(case["numbers"], case["positions"], info={"charge": case["charge"]})
        scores = nnpot.analyze(atoms, probes=[], model=model).rings.set_index("atoms").score
        for ring, mci in zip(case["rings"], case["mci"], strict=True):
            found.append((len(ring), scores[" ".join(map(str, sorted(ring)))], mci / BENZENE_DFT))
    size, own, reference = np.array(found).T
    for name, rows in {
        "all": size > 0,
        "five-membered": size == 5,
        "six-membered": size == 6,
    }.items():
        error = np.abs(own - reference)[rows].mean()
        yield f"rings against DFT, {name}", row(own[rows], reference[rows], error)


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


def charges(model, refs):
    table = pd.read_csv(refs / "cation_pi.csv").query("provenance == 'opened'")
    table = table[table["level"] == table["level"].mode()[0]]
    faces = [
        best(smiles, "charge", model).query("kind == 'ring face'") for smiles in table["smiles"]
    ]
    yield "ring face against cation-π", row([face.score.max() for face in faces], table["value"])

    table = pd.read_csv(refs / "pkbhx.csv", dtype={"site_atoms": str})
    table = table[table["site_element"].isin(["N", "O"])].iloc[::3]
    found = []
    for case in table.itertuples():
        try:
            sites = best(case.smiles, "charge", model).query("kind == 'atom'")
        except nnpot.InputError:
            continue
        named = [case.site_atoms.split()[0] in atoms.split() for atoms in sites.atoms]
        found += [(score, case.value) for score in sites.score[named]]
    yield "point charge against pKBHX, every third N and O site", row(*np.array(found).T)


def best(smiles, probe, model):
    return nnpot.analyze(smiles, probes=[probe], model=model).sites


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refs", type=Path, required=True, help="folder of reference tables")
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = nnpot.load(args.model)
    Engine(model, compile="wait")
    rows = {
        name: values
        for part in (rings, protons, charges)
        for name, values in part(model, args.refs)
    }
    print(pd.DataFrame.from_dict(rows, orient="index").astype(float).round(3).to_string(na_rep="-"))


if __name__ == "__main__":
    main()
