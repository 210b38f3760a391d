"""The step time and the memory of `nnpot.md`, through 100,000 steps in each engine."""

import argparse
import os
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

import nnpot
import systems
from nnpot.runtime.engine import Engine


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def fifths(molecule, engine, n_steps):
    """Processor milliseconds for a step, and megabytes, at the end of each fifth of the run."""
    marks = {}

    def progress(stage, done, total):
        if stage == "Dynamics" and (fifth := round(5.4 * done / total - 0.5)) not in marks:
            marks[fifth] = done, time.process_time(), resident_mb()

    with tempfile.TemporaryDirectory() as folder:
        options = {"engine": engine, "duration_ps": n_steps / 1000}
        nnpot.md(molecule, out=folder, progress=progress, **options)
    steps, seconds, megabytes = np.array([*marks.values()]).T
    return 1000 * np.diff(seconds) / np.diff(steps), megabytes[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--molecule", default="aspirin", help="a name, or SMILES")
    parser.add_argument("--steps", type=int, default=100_000)
    args = parser.parse_args()
    Engine(compile="wait")
    for engine in ("openmm", "ase"):
        times, memory = fifths(systems.build(args.molecule), engine, args.steps)
        print(f"{engine:<7}ms a step {times.round(2)}  MB {memory.round(1)}", flush=True)


if __name__ == "__main__":
    main()
