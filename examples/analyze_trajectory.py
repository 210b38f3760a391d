"""Rank the rings and sites of a trajectory that mdtraj has read."""

from pathlib import Path

import mdtraj

import nnpot

samples = Path(__file__).parents[1] / "trajectories"
trajectory = mdtraj.load(samples / "aspirin.xtc", top=samples / "aspirin.pdb")
result = nnpot.analyze(trajectory)

print(result.rings[["rank", "atoms", "score", "error"]])
print(result.sites.query("rank <= 3")[["probe", "rank", "atoms", "score", "error"]])
