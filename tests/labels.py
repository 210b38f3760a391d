"""Structures that the bundled model has labelled, as a user's DFT data would come."""

from functools import cache

import numpy as np

from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from samples import molecule


def with_labels(frames, forces=True):
    engine, batch = Engine(device="cpu", compile="never"), Batch.from_atoms(frames)
    found = engine(batch)
    for atoms, energy, own in zip(frames, found.energy, batch.split(found.forces), strict=True):
        atoms.info["energy"] = energy + engine.references(atoms.numbers)
        if forces:
            atoms.arrays["forces"] = own
    return frames


@cache
def _labelled(smiles, n_frames, forces):
    frames = [molecule(own, 0.04, seed) for own in smiles for seed in range(n_frames)]
    return with_labels(frames, forces)


def labelled(smiles, n_frames, forces=True):
    """Rattled copies of each molecule."""
    return [atoms.copy() for atoms in _labelled(tuple(smiles), n_frames, forces)]


def walk(atoms, n_frames, step=0.01):
    """Unlabelled frames that follow one another closely."""
    moves = np.random.default_rng(0).normal(0, step, (n_frames, len(atoms), 3)).cumsum(axis=0)
    frames = [atoms.copy() for _ in moves]
    for frame, move in zip(frames, moves, strict=True):
        frame.positions += move
    return frames
