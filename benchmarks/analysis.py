"""The time and memory of `nnpot.analyze` on long trajectories, beside one force call."""

import argparse
import os
import tempfile
import time
import tracemalloc
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import mdtraj
import numpy as np
import torch

import nnpot
import systems
from nnpot.analysis.relevance import energy_relevance
from nnpot.chemistry.graph import Graph
from nnpot.reading.formats import plain_topology
from nnpot.runtime.engine import Engine
from nnpot_ase import NNPotCalculator


def seconds(*arguments, **options):
    start = time.perf_counter()
    nnpot.analyze(*arguments, **options)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="+", default=["aspirin", "imatinib"])
    parser.add_argument("--frames", type=int, default=10_000)
    args = parser.parse_args()
    torch.set_num_threads(1)
    Engine(compile="wait").function(energy_relevance)
    for name in args.systems:
        atoms = systems.build(name)
        frames, top = systems.dynamics(atoms, 1000), plain_topology(Graph.from_atoms(atoms))
        call = systems.milliseconds(systems.through_ase(atoms, NNPotCalculator()), frames, 2.0)
        with tempfile.TemporaryDirectory() as folder:
            long, short = Path(folder, "long.xtc"), Path(folder, "short.xtc")
            for path, n_frames in ((long, args.frames), (short, args.frames // 10)):
                repeated = frames[np.arange(n_frames) * 7 % len(frames)]
                mdtraj.Trajectory(repeated / 10, top).save(path)
            each = 1000 * seconds(long, top, probes=[]) / args.frames
            print(f"{name}: rings and relevance, {each:.2f} ms a frame, {each / call:.2f} calls")
            print(
                f"  all default probes on {args.frames // 10:,} frames: {seconds(short, top):.1f} s"
            )
            for path in (short, long):
                tracemalloc.start()
                nnpot.analyze(path, top, probes=[])
                peak = tracemalloc.get_traced_memory()[1] / 1e6
                print(f"  the peak of NumPy's and Python's memory, {path.stem}: {peak:.1f} MB")
                tracemalloc.stop()


if __name__ == "__main__":
    main()
