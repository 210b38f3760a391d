"""Fitting the ring read-out to GFN2-xTB, and checking it against a reference."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from ase import Atoms
from rdkit import Chem

from nnpot.chemistry.graph import Graph
from nnpot.errors import InputError
from nnpot.models.readout import RingReadout, ring_members
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.readouts.multicentre import ring_indices
from nnpot.training.sampling.molecules import group_of
from nnpot.training.sampling.structures import dimer, solvated

LARGEST = 30
"""Atoms. GFN2-xTB's cost grows fast, and small molecules hold the same rings."""
BENZENE_DFT = 0.066
"""The multicentre index of benzene, at the level of the reference file."""
EPOCHS, RINGS_PER_STEP = 60, 128


class Labelled(NamedTuple):
    """A structure, its rings, and their indices with benzene as 1."""

    atoms: Atoms
    rings: Sequence[Sequence[int]]
    indices: np.ndarray


def read_ring_references(path: Path) -> tuple[list[Labelled], list[int]]:
    """The structures of a ``.jsonl`` file (see docs/formats.md), and their molecules' groups."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        rows = [json.loads(line) for line in lines if line.strip()]
        if not rows:
            raise ValueError("it is empty")
        structures = [
            Atoms(r["numbers"], r["positions"], info={"charge": r["charge"]}) for r in rows
        ]
        labelled = [
            Labelled(atoms, row["rings"], np.array(row["mci"]) / BENZENE_DFT)
            for atoms, row in zip(structures, rows, strict=True)
        ]
        return labelled, [group_of(Chem.MolFromSmiles(row["smiles"])) for row in rows]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a file of ring references ({error!r}). Each line needs smiles, charge, "
            "numbers, positions, rings and mci."
        ) from None


def label_rings(data: Dataset, n_structures: int, advance: Callable[[int], None]) -> list[Labelled]:
    """Label up to `n_structures` single molecules, preferring those with uncommon rings."""
    rng = np.random.default_rng(0)
    small = rng.permutation(np.flatnonzero(data.batch.sizes <= LARGEST))[: 6 * n_structures]
    pool = [(atoms, Graph.from_atoms(atoms)) for atoms in data.batch.select(small).to_atoms()]
    pool = [(atoms, graph) for atoms, graph in pool if graph.rings and len(graph.fragments) == 1]
    kinds = [[_kind(graph, ring) for ring in graph.rings] for _, graph in pool]
    counts = Counter(kind for own in kinds for kind in own)
    commonness = np.array([min(counts[kind] for kind in own) for own in kinds]) ** 0.5
    labelled = []
    for index in np.argsort(commonness * rng.exponential(size=len(pool)))[:n_structures]:
        atoms, graph = pool[index]
        if (indices := ring_indices(atoms, graph.rings)) is not None:
            labelled.append(Labelled(atoms, graph.rings, indices))
        advance(len(labelled))
    if not labelled:
        raise InputError("The labels hold too few small molecules with rings. Add some.")
    return labelled


def crowded(labelled: Sequence[Labelled], elements: Sequence[int]) -> list[Labelled]:
    """Every third structure among neighbours, which change its features and hardly its indices."""
    rng = np.random.default_rng(0)
    neutral = [row.atoms for row in labelled if not row.atoms.info["charge"]]
    packed = []
    for row in labelled[::3] if neutral else ():
        atoms = row.atoms
        if rng.random() < 0.4 and {1, 8} <= {*elements}:
            atoms = solvated(atoms, int(rng.integers(6, 30)), rng)
        else:
            for partner in rng.integers(len(neutral), size=rng.integers(1, 6)):
                atoms = dimer(atoms, neutral[partner], rng, gap=0.0)
        packed.append(row._replace(atoms=atoms))
    return packed


def ring_examples(engine: Engine, labelled: Sequence[Labelled]) -> tuple[torch.Tensor, ...]:
    """The atom features, the rings' members among them, and the rings' indices."""
    batch = Batch.from_atoms([row.atoms for row in labelled])
    features = [engine(batch.select(rows)).features for rows in batch.chunks(5000)]
    pairs = zip(labelled, batch.starts, strict=True)
    members = ring_members([np.add(ring, start) for row, start in pairs for ring in row.rings])
    indices = np.concatenate([row.indices for row in labelled])
    return torch.tensor(np.concatenate(features)).float(), members, torch.tensor(indices).float()


def fit_readout(
    features: torch.Tensor, members: torch.Tensor, indices: torch.Tensor
) -> RingReadout:
    """Fit to the output of `ring_examples`."""
    readout, rng = RingReadout(features.shape[1]), np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(members)) for _ in range(EPOCHS)])
    steps = np.array_split(order, max(50, len(order) // RINGS_PER_STEP))
    optimiser = torch.optim.AdamW(readout.parameters(), weight_decay=0.05)
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=len(steps))
    for rows in map(torch.from_numpy, steps):
        own = members[rows]
        local = torch.where(own >= 0, torch.arange(own.numel()).view_as(own), -1)
        errors = readout(features[own.ravel()], local) - indices[rows]
        optimiser.zero_grad()
        # Weak rings differ by hundredths, so errors count for more among them.
        (torch.sqrt(errors**2 + 0.01**2) / torch.sqrt(indices[rows].abs() + 0.1)).mean().backward()
        optimiser.step()
        rates.step()
    optimiser.zero_grad()
    return readout


def _kind(graph: Graph, ring: Sequence[int]) -> tuple[tuple[int, int], ...]:
    return tuple(sorted((graph.numbers[atom], len(graph.neighbours[atom])) for atom in ring))
