"""What the Coulomb-matrix models take from their data: the kernel's fit, and the binary inputs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.linalg
import torch
from scipy.spatial.distance import cdist, pdist, squareform
from torch import Tensor

from nnpot.errors import InputError
from nnpot.models.classic.coulomb import CoulombKernel, CoulombModel, CoulombNetwork
from nnpot.models.config import Architecture
from nnpot.runtime.batch import Batch
from nnpot.runtime.neighbours import make_inputs
from nnpot.runtime.search import batch_pairs
from nnpot.training.dataset import Dataset

MOST_ATOMS = 60
MOST_KERNELS = 15_000
"""Their fit takes 5 GB."""
MOST_INPUTS = 50_000
WIDTHS = (2.0, 8.0)
"""The kernel widths to try, as multiples of the mean distance between two matrices."""
RIDGES = (1e-8, 1e-4, 1e-2)


def sized(shape: Architecture, batch: Batch, n_training: int) -> Architecture:
    """`shape` with room for the largest of these structures, unless they do not suit it."""
    if batch.pbc.any() or batch.sizes.max() > MOST_ATOMS:
        raise InputError(
            f"A Coulomb matrix takes molecules of up to {MOST_ATOMS} atoms, and no periodic "
            "cells. Choose another family."
        )
    if shape.family == "coulomb-kernel" and n_training > MOST_KERNELS:
        raise InputError(f"A kernel fits up to {MOST_KERNELS:,} structures. Give that as --size.")
    return replace(shape, largest=int(batch.sizes.max()), terms=1)


def fit_kernel(shape: Architecture, training: Dataset, validation: Dataset) -> CoulombKernel:
    """The width and ridge that validate best, for energies less their references."""
    support = _entries(shape, training.batch).float()
    points = support.double().numpy()
    within = pdist(points, "cityblock")
    across = cdist(_entries(shape, validation.batch).numpy(), points, "cityblock")
    trials = []
    for width in np.multiply(WIDTHS, within.mean() + 1e-9):
        similar = np.exp(-within / width)
        for ridge in RIDGES:
            gram = squareform(similar)
            np.fill_diagonal(gram, 1 + ridge)
            factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
            weights = scipy.linalg.cho_solve(factor, training.labels.energy, check_finite=False)
            error = np.abs(np.exp(-across / width) @ weights - validation.labels.energy).mean()
            trials.append((error, width, weights))
    _, width, weights = min(trials, key=lambda trial: trial[0])
    kernel = CoulombKernel(replace(shape, terms=len(support)))
    kernel.support, kernel.coefficients = support, torch.from_numpy(weights)
    kernel.width.fill_(width)
    return kernel


def binarising_network(shape: Architecture, training: Dataset, seed: int) -> CoulombNetwork:
    """Random weights, and an input for each unit step that an entry takes in the data."""
    batch = training.sample(5000).batch
    noise = np.random.default_rng(seed).standard_normal((len(batch), shape.largest))
    values = _entries(shape, batch, torch.from_numpy(noise)).float()
    lowest, highest = values.amin(0).floor(), values.amax(0).ceil()
    counts = ((highest - lowest + 1) * (highest > 0)).long()
    if counts.sum() > MOST_INPUTS:
        raise InputError("The elements are too heavy to binarise. Use the family coulomb-kernel.")
    network = CoulombNetwork(replace(shape, terms=int(counts.sum())), seed=seed)
    entry = torch.repeat_interleave(counts)
    network.entry = entry.float()
    network.threshold = (lowest - counts.cumsum(0) + counts)[entry] + torch.arange(len(entry))
    network.centre = network.binarised(values).mean(0)
    return network


def _entries(shape: Architecture, batch: Batch, noise: Tensor | float = 0.0) -> Tensor:
    pairs = batch_pairs(batch, batch.positions, shape.cutoff)
    inputs = make_inputs(shape, batch, pairs, dtype=torch.float64)
    return CoulombModel(shape).entries(inputs, torch.ones_like(inputs.positions[:, :1]), noise)[0]
