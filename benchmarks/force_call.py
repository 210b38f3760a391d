"""One force call through ASE on one thread: nnpot beside its peers, in one run.

All run along the same dynamics, in turns, and each figure is the median of the rounds.
"""

import argparse
import os
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
import torch

import peers
import systems
from nnpot_ase import NNPotCalculator


def contenders(teacher):
    """By name, what makes each calculator for a system."""
    rows = {
        "nnpot": lambda atoms: NNPotCalculator(device="cpu", compile="wait"),
        "nnpot, new neighbour list each call": lambda atoms: Forgetful(
            device="cpu", compile="wait"
        ),
        "nnpot, no compiler": lambda atoms: NNPotCalculator(device="cpu", compile="never"),
        "ANI-2x, one member": peers.ani2x,
        "ANI-2x, one member, cell list": partial(peers.ani2x, search="cell_list"),
        "ANI-2x, eight members": partial(peers.ani2x, members=8),
        "SchNet": peers.schnet,
        "GFN2-xTB": peers.gfn2_xtb,
    }
    if teacher is not None:
        rows["AIMNet2"] = partial(peers.aimnet2, path=teacher)
    return rows


class Forgetful(NNPotCalculator):
    """As for structures that have nothing to do with each other."""

    def calculate(self, *arguments):
        self._binding = None
        super().calculate(*arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teacher", type=Path, help="AIMNet2's file; see docs/model.md")
    parser.add_argument("--systems", nargs="+", default=["aspirin", "imatinib", "water648"])
    parser.add_argument("--seconds", type=float, default=1.0, help="for each entry and round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--csv", type=Path, help="also write the table here")
    args = parser.parse_args()

    torch.set_num_threads(1)
    makers, table = contenders(args.teacher), {}
    for system in args.systems:
        atoms = systems.build(system)
        frames = systems.dynamics(atoms, 60)
        calculators = {name: make(atoms) for name, make in makers.items()}
        calls = {n: systems.through_ase(atoms, c) for n, c in calculators.items() if c is not None}
        rounds = [
            [systems.milliseconds(call, frames, args.seconds) for call in calls.values()]
            for _ in range(args.rounds)
        ]
        table[f"{system}, {len(atoms)}"] = dict(zip(calls, np.median(rounds, axis=0), strict=True))
    table = pd.DataFrame(table).reindex(list(makers))
    others = table[~table.index.str.startswith("nnpot")]
    defaults = others[~others.index.str.endswith("cell list")]
    table.loc["ratio to the fastest peer as installed"] = defaults.min() / table.loc["nnpot"]
    table.loc["ratio to the fastest peer with any option"] = others.min() / table.loc["nnpot"]
    print(f"Milliseconds for one call. {peers.versions()}")
    print(table.round(2).to_string(na_rep="-"))
    if args.csv:
        table.to_csv(args.csv)


if __name__ == "__main__":
    main()
