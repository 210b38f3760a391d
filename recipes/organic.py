"""Distil the network of the bundled model. Run it again to resume. `nnpot refit` comes next."""

import argparse
import csv
import gzip
from pathlib import Path

import numpy as np
import torch
from ase.data import atomic_numbers
from rdkit import Chem

from nnpot.cli.display import progress_bar
from nnpot.external.lookup import find_external
from nnpot.runtime.batch import Batch
from nnpot.training.distill import Budget, distill
from nnpot.training.sampling.library import Library, formulas
from nnpot.training.sampling.molecules import skeleton

ELEMENTS = frozenset(atomic_numbers[symbol] for symbol in "H C N O F P S Cl Br I".split())


def library(data: Path, refs: Path) -> Library:
    """The two SMILES lists, less every molecule and dimer that a benchmark holds."""
    lists = {}
    for name in ("tox21", "nci_hiv"):
        with gzip.open(data / f"smiles_{name}.smi.gz", "rt") as file:
            lists[name] = [line.split()[0] for line in file]

    with (refs / "eas_regiosqm.csv").open() as file:
        banned = {row["smiles"] for row in csv.DictReader(file)}
    for name in ("torsions59", "hutchison_conformers"):
        banned.update(np.load(data / f"{name}.npz")["smiles"].tolist())

    dimers = set()
    for name, prefix in (("gmtkn55", "S66"), ("ncia_hb375", "")):
        arrays = np.load(data / f"{name}.npz")
        sizes = arrays["n_atoms"]
        batch = Batch.of_molecules(arrays["numbers"], arrays["positions"], sizes, 0 * sizes)
        rows = np.flatnonzero(np.char.startswith(arrays["name"], prefix))
        dimers.update(map(formulas, batch.select(rows).to_atoms()))

    return Library(
        # Tox21 is the smaller list and the more like everyday chemistry, so it counts three times.
        smiles=3 * lists["tox21"] + lists["nci_hiv"],
        elements=ELEMENTS,
        banned_skeletons=frozenset(skeleton(Chem.MolFromSmiles(smiles)) for smiles in banned),
        banned_dimers=frozenset(pair for pair in dimers if len(pair) == 2),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of reference data sets")
    parser.add_argument("--refs", type=Path, required=True, help="folder of reference tables")
    parser.add_argument("--teacher", default="aimnet2", help="or aimnet2_wb97m-d3_0.jpt")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--labels", type=int, default=560_000)
    parser.add_argument("--minutes", type=float, default=260.0)
    args = parser.parse_args()

    torch.set_num_threads(1)
    source, teacher = library(args.data, args.refs), find_external(args.teacher)
    budget = Budget(labels=args.labels, minutes=args.minutes)
    with progress_bar() as progress:
        distill(source, teacher, args.out, budget=budget, progress=progress)


if __name__ == "__main__":
    main()
