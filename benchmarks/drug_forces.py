"""Force errors against the teacher, on 300 K dynamics of drug molecules that training left out.

They are Hutchison's molecules; and for P, Br and I, which those hardly hold, validation molecules
of the Tox21 and NCI lists.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
from ase.data import atomic_numbers
from rdkit import Chem

import stability
from nnpot.chemistry.smiles import embed, parse_smiles
from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.dynamics.relax import relax
from nnpot.errors import InputError
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_batch
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import VALIDATION_ONE_IN
from nnpot.training.molecules import group_of
from nnpot.training.teacher import find_teacher

SIZES = range(20, 71)
RUN = Langevin(duration_ps=0.4, save_every_fs=50, friction_per_ps=20)


def validation_molecules(model, folder, symbol, count):
    """The first molecules of the lists that hold the element and are kept for validation."""
    for name in ("tox21", "nci_hiv"):
        with gzip.open(folder / f"smiles_{name}.smi.gz", "rt") as file:
            listed = [line.split()[0] for line in file if symbol in line.split()[0]]
        for smiles in listed:
            if group_of(Chem.MolFromSmiles(smiles)) % VALIDATION_ONE_IN:
                continue
            try:
                check_batch(model, Batch.from_atoms([atoms := embed(parse_smiles(smiles))]))
            except InputError:
                continue
            if len(atoms) in SIZES and atomic_numbers[symbol] in atoms.numbers and count:
                count -= 1
                yield atoms


def errors(engine, teacher, molecules):
    """The mean absolute error of a force component, over the second half of a short run."""
    start = relax(engine, Batch.from_atoms(sorted(molecules, key=len)), max_steps=10).batch
    frames = [frame.batch for frame in simulate(engine, start, RUN, at_minimum=True)]
    gaps = [engine(f).forces - teacher.bind(f)(f.positions).forces for f in frames[-5::2]]
    return pd.DataFrame(
        {"atoms": start.sizes, "error": start.total(np.abs(gaps).mean(axis=(0, 2)))}
    ).assign(ion=start.charge != 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of reference data sets")
    parser.add_argument("--teacher", default="aimnet2")
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    args = parser.parse_args()
    engine, teacher = Engine(args.model, compile="wait"), find_teacher(args.teacher)

    drugs = [atoms for _, atoms in stability.molecules(args.data, 120) if len(atoms) in SIZES]
    table = errors(engine, teacher, drugs)
    sets = {"all drugs": table, "neutral": table[~table["ion"]], "ions": table[table["ion"]]}
    for symbol in ("P", "Br", "I"):
        molecules = list(validation_molecules(engine.model, args.data, symbol, 15))
        sets[f"with {symbol}"] = errors(engine, teacher, molecules)
    for name, rows in sets.items():
        error = 1000 * rows["error"].sum() / rows["atoms"].sum()
        print(f"{name:<10}{len(rows):>4} molecules{error:>7.1f} meV/Å")


if __name__ == "__main__":
    main()
