"""Fitting the committee of last layers, whose spread is the uncertainty."""

from __future__ import annotations

import numpy as np
import torch

COVERAGE, Z_OF_COVERAGE = 0.9, 1.645
PRIOR = 3e-4
"""How firmly the members stay at their start, which keeps them apart where data are few."""


def fit_committee(last: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """[head, members] from the summed last layers [structures, head] and their energy errors.

    It starts from the Laplace approximation, with one member along each principal axis, and then
    maximises the likelihood of the errors under a double exponential, for their tails are heavy.
    """
    values, axes = np.linalg.eigh(last.T @ last / len(last))
    whitening = axes / np.sqrt(values + 1e-6 * values[-1])
    features = torch.tensor(last @ whitening, dtype=torch.float32)
    targets = torch.tensor(np.abs(errors) / np.abs(errors).mean(), dtype=torch.float32)
    start = torch.eye(len(values)) / len(values) ** 0.5
    members = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([members], lr=3e-3)
    for _ in range(200):
        optimiser.zero_grad()
        spread = torch.linalg.vector_norm(features @ members, dim=1) + 1e-3
        loss = (targets / spread + spread.log()).mean()
        (loss + PRIOR * len(values) * ((members - start) ** 2).sum()).backward()
        optimiser.step()
    return (whitening @ members.detach().numpy()).astype(np.float32)


def interval_scale(spread: np.ndarray, errors: np.ndarray) -> float:
    """The factor on `spread` that puts 90% of these errors within 1.645 standard deviations."""
    return float(np.quantile(np.abs(errors) / spread, COVERAGE)) / Z_OF_COVERAGE
