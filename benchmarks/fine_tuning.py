"""`nnpot distill --from bundled` on one molecule: its time, and the force error on new dynamics."""

import argparse
import os
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

import nnpot
import systems
from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.external.lookup import find_external
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.training.distill import Budget, distill


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("molecule", nargs="?", default="imatinib", help="a name, or SMILES")
    parser.add_argument("--teacher", default="aimnet2")
    parser.add_argument("--labels", type=int, default=Budget.labels)
    parser.add_argument("--minutes", type=float, default=Budget.minutes)
    parser.add_argument("--out", type=Path, help="keep the run here")
    args = parser.parse_args()

    atoms, teacher, before = systems.build(args.molecule), find_external(args.teacher), nnpot.load()
    budget, start = Budget(labels=args.labels, minutes=args.minutes), time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        after = distill([atoms], teacher, args.out or scratch, start=before, budget=budget)
    wall, processor = time.perf_counter() - start, time.process_time()
    print(f"{wall / 60:.1f} minutes; this process computed for {processor / 60:.1f}")

    settings = Langevin(duration_ps=10, save_every_fs=100, seed=1)
    run = simulate(Engine(after), Batch.from_atoms([atoms]), settings, at_minimum=True)
    frames = Batch.from_atoms([frame.batch.to_atoms()[0] for frame in run])
    truth = teacher.bind(frames)(frames.positions).forces
    for name, model in {"before": before, "after": after}.items():
        error = 1000 * np.abs(Engine(model)(frames).forces - truth).mean()
        print(f"Force MAE at 300 K {name}: {error:.1f} meV/Å")


if __name__ == "__main__":
    main()
