"""Structures and small helpers that several test files use."""

from functools import cache
from pathlib import Path

import ase.io
import mdtraj
import numpy as np
from ase import Atoms
from ase.build import molecule as g2_molecule
from ase.constraints import FixBondLength
from scipy.spatial.transform import Rotation

from nnpot.chemistry.smiles import embed, parse_smiles
from nnpot.runtime.batch import Batch
from nnpot_ase import NNPotCalculator

ASPIRIN = "CC(=O)Oc1ccccc1C(=O)O"
_SAMPLES = Path(__file__).parents[1] / "trajectories"
PEPTIDE = {"source": _SAMPLES / "peptide.xtc", "top": _SAMPLES / "peptide.pdb"}
TRICLINIC = np.array([[6.3, 0.0, 0.0], [1.4, 6.1, 0.0], [-1.1, 1.7, 5.9]])


@cache
def _embedded(smiles):
    return embed(parse_smiles(smiles))


def molecule(smiles, rattle=0.03, seed=0):
    atoms = _embedded(smiles).copy()
    atoms.positions += np.random.default_rng(seed).normal(0, rattle, atoms.positions.shape)
    return atoms


def bond_fixed():
    atoms = molecule("O")
    atoms.set_constraint(FixBondLength(0, 1))
    return atoms


def water_cell(cell=TRICLINIC, per_side=2, seed=0):
    """Randomly turned waters on a grid."""
    rng, water = np.random.default_rng(seed), g2_molecule("H2O")
    sites = (np.indices([per_side] * 3).reshape(3, -1).T + 0.5) / per_side @ cell
    positions = [site + Rotation.random(rng=rng).apply(water.positions) for site in sites]
    return Atoms([8, 1, 1] * len(sites), np.concatenate(positions), cell=cell, pbc=True)


def closing_in(kind, n_steps):
    """Batches of a molecule, of several, or of a cell, which shrink until tables must widen."""
    structures = {
        "molecule": [molecule(ASPIRIN)],
        "batch": [molecule("C" * 14, seed=k) for k in range(12)],
        "cell": [water_cell(13.4 * np.eye(3), per_side=3)],
    }[kind]
    batch = Batch.from_atoms(structures)
    centres = np.repeat(batch.positions[::3], 3, axis=0) if kind == "cell" else batch.positions
    for share in np.linspace(0, 0.2 if kind == "cell" else 0.12, n_steps):
        yield batch.moved(batch.positions - share * centres, (1 - share) * batch.cells)


def exact(atoms, model=None):
    """A copy on the plain path in float64."""
    atoms = atoms.copy()
    atoms.calc = NNPotCalculator(model, device="cpu", dtype="float64", compile="never")
    return atoms


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def positions_of(run):
    """[frames, atoms, 3] Å, from the trajectory of `nnpot.md`."""
    if run.trajectory.suffix == ".extxyz":
        return np.array([atoms.positions for atoms in ase.io.read(run.trajectory, ":")])
    return 10 * mdtraj.load(run.trajectory, top=run.topology).xyz
