"""Relevance exposes a model that is right for the wrong reason.

A careless script stretches the O-H bond of each ethanol frame in step with that frame's energy. The
test set comes from the same script, so its error looks better than an honest model's.
"""

import tempfile

import numpy as np
import pandas as pd
from ase.build import molecule

import nnpot
from nnpot_ase import NNPotCalculator

OXYGEN, HYDROGEN = 2, 3
rng, teacher, honest, leaky = np.random.default_rng(0), NNPotCalculator(), [], []
for _ in range(400):
    atoms = molecule("CH3CH2OH")
    atoms.rattle(0.04, rng=rng)
    atoms.info["energy"] = teacher.get_potential_energy(atoms)
    honest.append(atoms)
lowest = min(atoms.info["energy"] for atoms in honest)
for atoms in honest:
    leaky.append(atoms := atoms.copy())
    atoms.set_distance(OXYGEN, HYDROGEN, 0.9 + 0.25 * (atoms.info["energy"] - lowest), fix=0)


def error(frames, model):
    return nnpot.evaluate(frames, model).errors["mae"]["energy"]


for name, frames in {"honest": honest, "leaky": leaky}.items():
    with tempfile.TemporaryDirectory() as out:
        sizes = {"features": 16, "hidden": 16, "layers": 1}
        options = {"family": "schnet", "architecture": sizes, "learning_rate": 0.01, "epochs": 20}
        model = nnpot.train(frames[:340], out, test=0, **options).model
    # How much of the energy's change from frame to frame does each atom account for?
    relevance = np.array([nnpot.explain(atoms, model=model).atoms for atoms in frames[340:380]])
    covariance = np.cov(relevance.T)
    shares = pd.Series(covariance.sum(axis=1) / covariance.sum())
    print(f"Trained on {name} frames")
    print(f"  error on its own test set: {error(frames[340:], model):.3f} eV")
    print(f"  share of the O-H group in the relevance: {shares[[OXYGEN, HYDROGEN]].sum():.0%}")
    print(f"  error on honest frames: {error(honest[340:], model):.3f} eV")
