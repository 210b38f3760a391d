"""64 periodic waters at 300 K and the real density: are they a liquid of the right structure?"""

import argparse
from pathlib import Path

import numpy as np
from ase.units import bar

import systems
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.pairs import find_pairs
from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.dynamics.relax import relax
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.units import BOLTZMANN


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    parser.add_argument("--picoseconds", type=float, default=50.0)
    args = parser.parse_args()
    engine, box = Engine(args.model, compile="wait"), systems.water_box(64)
    start = relax(engine, Batch.from_atoms([box]), max_steps=20).batch
    settings = Langevin(duration_ps=args.picoseconds, save_every_fs=50, friction_per_ps=2)
    frames = [frame.batch for frame in simulate(engine, start, settings, at_minimum=True)]
    frames = frames[len(frames) // 5 :]

    edges, volume = np.arange(2.0, 6.01, 0.05), box.get_volume()
    distances = [find_pairs(f.positions[::3], 6.0, f.cells[0], f.pbc[0]).distances for f in frames]
    ideal = len(frames) * 64**2 / 2 * np.diff(4 / 3 * np.pi * edges**3) / volume
    g = np.histogram(np.concatenate(distances), edges)[0] / ideal
    moved = frames[-1].positions[::3] - frames[0].positions[::3]
    diffusion = moved.var(axis=0).mean() / (2 * 0.8 * args.picoseconds)
    plain = Engine(engine.model, compile="never")
    virials = [np.trace(plain.bind(f)(f.positions, virial=True).virial) for f in frames[::4]]
    pressure = (len(box) * BOLTZMANN * 300 - np.mean(virials) / 3) / volume
    intact = [len(f) for f in Graph.from_atoms(frames[-1].to_atoms()[0]).fragments].count(3)
    print(f"Intact waters: {intact} of 64")
    print(f"First O-O peak: {edges[g.argmax()] + 0.025:.2f} Å, height {g.max():.2f}")
    print(f"Diffusion coefficient: {diffusion:.2f} Å²/ps")
    print(f"Pressure: {pressure / bar:.0f} bar")


if __name__ == "__main__":
    main()
