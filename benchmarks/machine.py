"""The parts of `speed.py` that time threads, a busy machine, and start-up."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import torch

import systems
from nnpot_ase import NNPotCalculator

STARTS = {
    "import torch and ASE": "import torch, ase.build, ase.calculators.calculator",
    "and nnpot, to the first compiled force": (
        "import ase.build, nnpot, nnpot_ase; calculator = nnpot_ase.NNPotCalculator(device='{}'); "
        "calculator.get_forces(ase.build.molecule('C6H6')); assert calculator.engine.compiled"
    ),
}


@contextmanager
def busy_cores(n_cores):
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(n_cores)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def threads(cases, args):
    """A CPU force call when torch may use one thread, or two, or two while one core is free."""
    table = {}
    for system, (atoms, frames) in cases.items():
        rounds = []
        for _ in range(systems.rounds(atoms, args)):
            row = {}
            for name, n_threads, n_busy in (
                ("one thread", 1, 0),
                ("two threads", 2, 0),
                ("two threads, one free core", 2, os.cpu_count() - 1),
            ):
                call = systems.through_ase(atoms, NNPotCalculator(device="cpu", compile="wait"))
                torch.set_num_threads(n_threads)
                with busy_cores(n_busy):
                    row[name] = systems.steady(call, frames, args.seconds)
            rounds.append(row)
        table[system] = pd.DataFrame(rounds).median()
    torch.set_num_threads(1)
    table = pd.DataFrame(table)
    table.loc["gain from the second thread"] = table.iloc[0] / table.iloc[1]
    table.loc["loss to busy cores, against one thread"] = table.iloc[2] / table.iloc[0]
    return table


def start_up(cases, args):
    """Whole processes, with the compiled code in the cache."""

    def once(script):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", script.format(args.device)], check=True)
        return 1000 * (time.perf_counter() - start)

    NNPotCalculator(device=args.device, compile="wait")
    rounds = [[once(script) for script in STARTS.values()] for _ in range(args.rounds)]
    return pd.DataFrame({"process": np.median(rounds, axis=0)}, index=list(STARTS))
