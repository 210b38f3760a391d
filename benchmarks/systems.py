"""The systems that are timed, and the timing itself."""

import time

import numpy as np
import torch
from ase import Atoms
from openmm import app, unit

from nnpot.chemistry.smiles import embed, parse_smiles
from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.dynamics.relax import relax
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine

SMILES = {
    "aspirin": "CC(=O)Oc1ccccc1C(=O)O",
    "imatinib": "Cc1ccc(NC(=O)c2ccc(CN3CCN(C)CC3)cc2)cc1Nc1nccc(-c2cccnc2)n1",
    "peptide": "N" + "[C@@H](C)C(=O)N" * 19 + "CC(=O)O",
}
VOLUME_OF_A_WATER = 29.99
"""Å³, at 0.997 g/mL."""


def water_box(n_waters):
    """A periodic cube, cut from OpenMM's equilibrated water and scaled to the real density."""
    modeller = app.Modeller(app.Topology(), [])
    modeller.addSolvent(app.ForceField("tip3p.xml"), numAdded=n_waters, neutralize=False)
    waters = np.array(modeller.positions.value_in_unit(unit.angstrom)).reshape(-1, 3, 3)
    edge = (VOLUME_OF_A_WATER * n_waters) ** (1 / 3)
    scale = edge / modeller.topology.getUnitCellDimensions()[0].value_in_unit(unit.angstrom)
    positions = waters + (scale - 1) * waters[:, :1]
    return Atoms([8, 1, 1] * n_waters, positions.reshape(-1, 3), cell=[edge] * 3, pbc=True)


def build(name):
    """A molecule of `SMILES`, any other SMILES, or ``waterN`` with N atoms."""
    if name.startswith("water"):
        return water_box(int(name.removeprefix("water")) // 3)
    return embed(parse_smiles(SMILES.get(name, name)))


def dynamics(atoms, n_frames, device="auto"):
    """[frames, atoms, 3] Steps of 1 fs at 300 K, so that lists expire as they do in use."""
    engine = Engine(device=device, compile="wait")
    start = relax(engine, Batch.from_atoms([atoms]), max_steps=10).batch
    settings = Langevin(duration_ps=n_frames / 1000, save_every_fs=1)
    return np.array([f.batch.positions for f in simulate(engine, start, settings, at_minimum=True)])


def milliseconds(call, frames, seconds, *, warm_up=3, at_least=2):
    """The mean time of ``call(positions)`` along `frames`, for about `seconds`."""
    there_and_back = np.concatenate([frames, frames[-2:0:-1]])
    for index in range(-warm_up, 0):
        call(there_and_back[index % len(there_and_back)])
    n_calls, start = 0, time.perf_counter()
    while n_calls < at_least or time.perf_counter() - start < seconds:
        call(there_and_back[n_calls % len(there_and_back)])
        n_calls += 1
    return 1000 * (time.perf_counter() - start) / n_calls


def steady(call, frames, seconds):
    """`milliseconds`, over enough steps for neighbour lists to expire, after CUDA graphs exist."""
    is_slow = frames.shape[1] > 10_000 and not torch.cuda.is_available()
    warm_up, at_least = (3, 9) if is_slow else (6, 20)
    return milliseconds(call, frames, seconds, warm_up=warm_up, at_least=at_least)


def rounds(atoms, args):
    """A large system's calls take long enough to even out a noisy host by themselves."""
    return args.rounds if len(atoms) < 1000 else 1


def through_ase(atoms, calculator):
    """A force call, as ASE's integrators make it."""
    atoms = atoms.copy()
    atoms.calc = calculator

    def call(positions):
        atoms.positions = positions
        return atoms.get_forces()

    return call
