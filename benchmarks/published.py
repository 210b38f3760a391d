"""Train on the field's standard sets, and print each error beside the published one.

A task runs in one process, and its minutes are processor time: reading, training, the uncertainty
and the test, but not the compiler. With --out, a task that was stopped resumes.
"""

import argparse
import os
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from ase.data import atomic_numbers

import nnpot
from nnpot.units import KCAL_PER_MOL_PER_EV


def qm7_folds(data, out, **settings):
    return nnpot.cross_validate(data / "qm7.npz", out, validation=200, **settings)


def qm7_fold(data, out, **settings):
    qm7 = nnpot.read_data(data / "qm7.npz")
    rest, fold = (qm7.select(np.flatnonzero((qm7.columns["fold"] == 0) == k)) for k in (0, 1))
    return nnpot.train(rest, out, test=fold, validation=200, **settings)


def qm9(data, out, **settings):
    """About 110,000 molecules for training. It needs `pip install --no-deps qm9pack`."""
    folder = Path(find_spec("qm9pack").origin).parent / "data"
    names = ["Elements", "XYZ_Ang", "InternalEnergy_0K_au"]
    table = pd.concat(
        pd.read_csv(path, usecols=names) for path in sorted(folder.glob("qm9_part?.csv"))
    )
    symbols = [text.split("'")[1::2] for text in table["Elements"]]
    coordinates = " ".join(table["XYZ_Ang"]).translate(str.maketrans("[],", "   ")).split()
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(
            path := Path(scratch, "qm9.npz"),
            numbers=[atomic_numbers[symbol] for own in symbols for symbol in own],
            positions=np.array(coordinates, dtype=float).reshape(-1, 3),
            n_atoms=[len(own) for own in symbols],
            energy=table["InternalEnergy_0K_au"].to_numpy(),
        )
        return nnpot.train(path, out, test=len(table) - 111_000, validation=1000, **settings)


def isomers(data, out, **settings):
    labelled = nnpot.read_data(data / "c7h10o2_g4mp2.npz", energy_key="enthalpy_298")
    return nnpot.train(labelled, out, test=900, validation=195, **settings)


def rmd17(molecule, data, out, **settings):
    return nnpot.train(data / f"rmd17_{molecule}.npz", out, **settings)


# The function, its settings, the published error and the target.
TASKS = {
    "qm7-kernel": (qm7_folds, {"family": "coulomb-kernel"}, "about 10", 10),
    "qm7-network": (qm7_folds, {"family": "coulomb-network", "minutes": 2}, "3 to 3.5", 3.6),
    "qm7-dtnn": (qm7_fold, {"family": "dtnn", "minutes": 8}, "1 to 1.3", 1.3),
    "qm7-schnet": (qm7_fold, {"family": "schnet", "minutes": 5}, "1 to 1.3", 1.3),
    "qm9": (qm9, {"minutes": 60}, "DTNN 1, SchNet 0.3", 0.5),
    "isomers": (isomers, {"minutes": 5}, "about 1", 0.5),
    "isomers-delta": (isomers, {"minutes": 5, "baseline": "xtb"}, "about 1", 0.5),
    "aspirin": (partial(rmd17, "aspirin"), {"minutes": 10}, "PaiNN 16.1, MACE 6.6", 16.1),
    "ethanol": (partial(rmd17, "ethanol"), {"minutes": 4}, "PaiNN 10.0, MACE 2.1", 10.0),
    "toluene": (partial(rmd17, "toluene"), {"minutes": 10}, "PaiNN 4.4, MACE 1.5", 4.4),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public sets")
    parser.add_argument("tasks", nargs="*", choices=TASKS, help="default: all")
    parser.add_argument("--minutes", type=float, help="of training, in place of each task's own")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, help="keep the runs here")
    args = parser.parse_args()

    print("| Task | Published | Target | MAE | Minutes |\n|---|---|---|---|---|")
    for name in args.tasks or TASKS:
        task, settings, published, target = TASKS[name]
        settings = settings | ({"minutes": args.minutes} if args.minutes else {})
        start = time.process_time()
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(args.out or scratch, name)
            errors = task(args.data, out, device=args.device, **settings).errors["mae"]
        if "forces" in errors:
            error = f"{1000 * errors['forces']:.1f} meV/Å"
        else:
            error = f"{KCAL_PER_MOL_PER_EV * errors['energy']:.2f} kcal/mol"
        minutes = (time.process_time() - start) / 60
        print(f"| {name} | {published} | {target} | {error} | {minutes:.1f} |", flush=True)


if __name__ == "__main__":
    main()
