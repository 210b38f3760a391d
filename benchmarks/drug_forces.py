"""Force errors against the teacher, on 300 K dynamics of drug molecules that training left out.

They are Hutchison's molecules. Those hold no iodine, so it takes the place of chlorine in some.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import stability
from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.dynamics.relax import relax
from nnpot.external.lookup import find_external
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine

SIZES = range(20, 71)
RUN = Langevin(duration_ps=0.4, save_every_fs=50, friction_per_ps=20)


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
    engine, teacher = Engine(args.model, compile="wait"), find_external(args.teacher)

    drugs = [atoms for _, atoms in stability.molecules(args.data, 120) if len(atoms) in SIZES]
    table = errors(engine, teacher, drugs)
    sets = {"all drugs": table, "neutral": table[~table["ion"]], "ions": table[table["ion"]]}
    many = [atoms for _, atoms in stability.molecules(args.data, 600) if len(atoms) in SIZES]
    for symbol, found in {"P": 15, "Br": 35, "I": 17}.items():
        molecules = [atoms.copy() for atoms in many if found in atoms.numbers][:15]
        for atoms in molecules:
            atoms.symbols[atoms.numbers == found] = symbol
        sets[f"with {symbol}"] = errors(engine, teacher, molecules)
    for name, rows in sets.items():
        error = 1000 * rows["error"].sum() / rows["atoms"].sum()
        print(f"{name:<10}{len(rows):>4} molecules{error:>7.1f} meV/Å")


if __name__ == "__main__":
    main()
