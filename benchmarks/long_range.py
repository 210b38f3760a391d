"""Compare forms of the truncated Coulomb term with the full sum, at fixed charges.

Dimers and ion pairs come from the teacher's labels, with its charges. Water has TIP3P's charges,
and the reference is an Ewald sum. Order 2 is the shifted force, and order 3 the reaction field.
"""

import argparse
from pathlib import Path

import numpy as np
import openmm
import pandas as pd
import torch

from nnpot import units
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.pairs import find_pairs
from nnpot.models.config import Architecture
from nnpot.models.pair_terms import coulomb_kernel, coulomb_shift
from nnpot.training.dataset import Dataset

FORMS = [
    Architecture(elements=(), long_cutoff=cutoff, coulomb_order=order)
    for cutoff in (8.0, 10.0, 12.0)
    for order in (2, 3, 4, 6)
]
TIP3P = {1: 0.417, 8: -0.834}


def full_kernel(squared):
    return units.COULOMB / (squared**2 + Architecture.softening**4) ** 0.25


def dimer_errors(data, kind):
    """Mean absolute error of the Coulomb energy between the two molecules, in kcal/mol."""
    part = data.select(np.flatnonzero(data.kind == kind)[:1500])
    errors = []
    for atoms, q in zip(part.batch.to_atoms(), part.batch.split(part.labels.charges), strict=True):
        fragments = Graph.from_atoms(atoms).fragments
        if len(fragments) == 2:
            squared = torch.tensor(atoms.get_all_distances()[np.ix_(*fragments)] ** 2)
            products = torch.tensor(np.outer(q[fragments[0]], q[fragments[1]]))
            kernels = (coulomb_kernel(squared, form) + coulomb_shift(form) for form in FORMS)
            errors.append([(products * (k - full_kernel(squared))).sum() for k in kernels])
    return np.abs(errors).mean(axis=0) * units.KCAL_PER_MOL_PER_EV


def ewald_forces(positions, cell, charges):
    system, force = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*cell / units.ANGSTROM_PER_NM)
    force.setNonbondedMethod(force.Ewald)
    force.setCutoffDistance(0.6)
    force.setEwaldErrorTolerance(1e-6)
    for charge in charges:
        system.addParticle(1.0)
        force.addParticle(charge, 0.1, 0.0)
    system.addForce(force)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(1.0), platform)
    context.setPositions(positions / units.ANGSTROM_PER_NM)
    forces = context.getState(getForces=True).getForces(asNumpy=True)._value
    return forces / units.KJ_PER_MOL_PER_EV / units.ANGSTROM_PER_NM


def water_errors(path):
    """Mean absolute force error in meV/Å, once the intended softening is taken out."""
    arrays, errors = np.load(path), []
    charges = np.array([TIP3P[number] for number in arrays["numbers"][:192]])
    frames = arrays["positions"].reshape(-1, 192, 3)[::80].astype(float)
    for frame, cell in zip(frames, arrays["cell"][::80].astype(float), strict=True):
        reference = ewald_forces(frame, cell, charges)
        first, second, offsets, _ = find_pairs(frame, 12.0, cell, np.ones(3, dtype=bool))
        products = torch.tensor(charges[first] * charges[second])
        positions = torch.tensor(frame, requires_grad=True)
        row = []
        for form in FORMS:
            squared = ((positions[second] - positions[first] + torch.tensor(offsets)) ** 2).sum(1)
            hardening = units.COULOMB / squared.sqrt() - full_kernel(squared)
            energy = (products * (coulomb_kernel(squared, form) + hardening)).sum()
            row.append(np.abs(torch.autograd.grad(energy, positions)[0].numpy() + reference).mean())
        errors.append(row)
    return 1000 * np.mean(errors, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--labels", type=Path, required=True, help="the labels of recipes/organic.py"
    )
    parser.add_argument("--data", type=Path, required=True, help="folder with water64.npz")
    args = parser.parse_args()
    data = Dataset.load(args.labels)
    table = pd.DataFrame(
        [(f.long_cutoff, f.coulomb_order) for f in FORMS], columns=["cutoff", "order"]
    )
    for kind in ("dimer", "ion dimer", "ion pair"):
        table[f"{kind}, kcal/mol"] = dimer_errors(data, kind)
    table["water, meV/Å"] = water_errors(args.data / "water64.npz")
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
