"""Hot dynamics of drug-like molecules that training left out: do their bonds stay the same?"""

import argparse
from pathlib import Path

import numpy as np

from nnpot.chemistry.graph import Graph
from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.errors import SimulationError
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine


def molecules(folder, count):
    """One conformer each, of molecules spread evenly over the Hutchison set."""
    arrays = np.load(folder / "hutchison_conformers.npz")
    columns = (arrays[name] for name in ("numbers", "positions", "n_atoms", "charge"))
    firsts = np.unique(arrays["smiles"], return_index=True)[1]
    rows = firsts[np.linspace(0, len(firsts) - 1, count).astype(int)]
    return zip(
        arrays["smiles"][rows], Batch.of_molecules(*columns).select(rows).to_atoms(), strict=True
    )


def fate(engine, atoms, settings):
    """None if it ends with the bonds that it had, and otherwise what happened."""
    try:
        *_, last = simulate(engine, Batch.from_atoms([atoms]), settings, at_minimum=True)
    except SimulationError as error:
        return str(error)
    ends = (atoms, last.batch.to_atoms()[0])
    before, after = (Graph.from_atoms(a).bond_set for a in ends)

    def named(bonds):
        return [f"{atoms.symbols[i]}{i}-{atoms.symbols[j]}{j}" for i, j in bonds]

    return (
        None
        if before == after
        else f"broke {named(before - after)}, formed {named(after - before)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of reference data sets")
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    parser.add_argument("--molecules", type=int, default=100)
    parser.add_argument("--picoseconds", type=float, default=10.0)
    parser.add_argument("--temperature", type=float, default=500.0)
    args = parser.parse_args()
    engine = Engine(args.model, compile="wait")
    settings = Langevin(
        duration_ps=args.picoseconds, temperature_k=args.temperature, save_every_fs=1e6
    )
    n_changed = 0
    for smiles, atoms in molecules(args.data, args.molecules):
        if (change := fate(engine, atoms, settings)) is not None:
            n_changed += 1
            print(smiles, change, flush=True)
    print(f"{args.molecules - n_changed} of {args.molecules} kept their bonds.")


if __name__ == "__main__":
    main()
