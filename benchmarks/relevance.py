"""The rules and baselines on drug molecules: atom flipping, and agreement with a second model.

The flipping score is the mean gap between the curves that take the lowest and the highest relevance
first. A random order scores zero.
"""

import argparse
from pathlib import Path

import pandas as pd
import torch
from scipy.stats import spearmanr

import nnpot
import stability
from nnpot.chemistry.graph import Graph
from nnpot.models.propagation import BASELINES, RULES


def scores(atoms, rule, other, **what):
    why = nnpot.explain(atoms, rule=rule, **what)
    row = {"remainder": abs(why.remainder)}
    for strength in (0.1, 1.0):
        curves = why.flipping(strength=strength).mean()
        row[f"flipping {strength}"] = curves.lowest - curves.highest
        row[f"below random {strength}"] = curves.random - curves.highest
    second = nnpot.explain(atoms, rule=rule, model=other, **what)
    return row | {"agreement": spearmanr(why.atoms, second.atoms).statistic}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of reference data sets")
    parser.add_argument("--other", type=Path, required=True, help="an independent model, refitted")
    parser.add_argument("--molecules", type=int, default=20)
    args = parser.parse_args()
    torch.set_num_threads(1)
    drugs = [
        atoms for _, atoms in stability.molecules(args.data, 4 * args.molecules) if len(atoms) < 40
    ]
    drugs = [
        (atoms, rings[0]) for atoms in drugs if (rings := Graph.from_atoms(atoms).conjugated_rings)
    ]
    other, drugs = nnpot.load(args.other), drugs[: args.molecules]
    for target in ("energy", "ring"):
        rows = {
            rule: pd.DataFrame(
                [
                    scores(atoms, rule, other, ring=ring if target == "ring" else None)
                    for atoms, ring in drugs
                ]
            ).mean()
            for rule in (*RULES, *BASELINES)
        }
        print(f"{target}, {len(drugs)} molecules")
        print(pd.DataFrame(rows).T.to_string(float_format="%.3g"))


if __name__ == "__main__":
    main()
