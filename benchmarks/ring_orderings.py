"""The expected orderings of Feixas, Matito, Poater and Solà, J. Comput. Chem. 29, 1543 (2008).

Members that the model does not cover are dropped. Tests 7, 14 and 15 need a metal or a reaction.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from ase import Atoms
from rdkit import Chem

import nnpot
from rankings import ring_score

ANGLES = np.radians([0, 5, 10, 15, 20, 25])


def benzene(test, amount):
    """Benzene with one distortion: an alternation in Å, or an angle in radians."""
    turns, sign = np.radians(60 * np.arange(6)), (-1) ** np.arange(6)
    lengths = 1.39 + (test == 1) * amount / 2 * sign
    carbons = np.cumsum(lengths[:, None] * np.c_[np.cos(turns), np.sin(turns), 0 * turns], axis=0)
    carbons -= carbons.mean(axis=0)
    azimuth = np.arctan2(carbons[:, 1], carbons[:, 0]) + (test == 2) * amount * sign
    tilt = np.full(6, (test == 5) * amount)
    bonds = np.c_[np.cos(azimuth) * np.cos(tilt), np.sin(azimuth) * np.cos(tilt), np.sin(tilt)]
    atoms = Atoms("C6H6", np.r_[carbons, carbons + 1.085 * bonds])
    for tip, side in ((0, 1), (3, 1 if test == 3 else -1)) if test in (3, 4) else ():
        hinge = carbons[[tip - 1, tip + 1]]
        flap = atoms[[tip, tip + 6]]
        flap.rotate(side * np.degrees(amount), hinge[0] - hinge[1], center=hinge[0])
        atoms.positions[[tip, tip + 6]] = flap.positions
    return atoms


def clar(smiles, model):
    """The lowest score of a ring with a Clar sextet, and the highest of the others."""
    table = nnpot.analyze(smiles, probes=[], model=model).rings
    rings = [{*map(int, atoms.split())} for atoms in table.atoms]
    molecule = Chem.MolFromSmiles(smiles)
    sextets = []
    for form in Chem.ResonanceMolSupplier(molecule, Chem.KEKULE_ALL):
        doubles = [
            {b.GetBeginAtomIdx(), b.GetEndAtomIdx()}
            for b in form.GetBonds()
            if b.GetBondTypeAsDouble() == 2
        ]
        sextets.append([sum(bond <= ring for bond in doubles) == 3 for ring in rings])
    # A sextet ring is benzene-like in more Kekulé structures than its neighbours are.
    share = np.mean(sextets, axis=0)
    return [table.score[share > 0.6].min(), table.score[share <= 0.6].max()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refs", type=Path, required=True, help="folder of reference tables")
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    args = parser.parse_args()
    model = nnpot.load(args.model)
    for case in (
        pd.read_csv(args.refs / "aromaticity_tests.csv")
        .query("test not in (7, 14, 15)")
        .itertuples()
    ):
        members = case.smiles.split(";")
        if case.test <= 5:
            amounts = np.linspace(0, 0.25, 6) if case.test == 1 else ANGLES
            series = [[ring_score(benzene(case.test, amount), model) for amount in amounts]]
        elif case.test == 11:
            series = [clar(smiles, model) for smiles in members]
        else:
            scores = [
                score for smiles in members if np.isfinite(score := ring_score(smiles, model))
            ]
            series = [[scores[0], other] for other in scores[1:]] if case.test == 6 else [scores]
        steps = np.concatenate([np.diff(scores) for scores in series])
        print(
            f"{case.test:>2} {case.name:<32}{(steps < 0).sum():>2} of {len(steps):>2} steps fall",
            np.round(series, 2).tolist(),
        )


if __name__ == "__main__":
    main()
