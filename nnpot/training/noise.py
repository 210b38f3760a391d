"""The learned variance of the labels: the part of the errors that no more training would remove."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize

PRIOR = 30.0
"""How firmly the variance stays the same for all atoms, against the likelihood of the errors."""


def fit_noise(last: np.ndarray, owner: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The weights of `nnpot.Model.label_variance` under which the errors are most likely.

    Parameters
    ----------
    last : [atoms, head]
    owner : [atoms]
        The case of each atom, in rising order. Its atoms' variances add up to that of a case.
    squares : [cases]
        Its mean squared error.
    """
    last, centre, scale = last.astype(float), last.mean(axis=0), last.std() + 1e-12
    features = np.c_[(last - centre) / scale, np.ones(len(last))]
    level = np.log(squares.sum() / len(last) + 1e-30)
    squares, stiffness = squares / np.exp(level), np.r_[np.full(last.shape[1], PRIOR), 0.0]

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        own = np.exp(np.clip(features @ weights, -30, 30))
        variance = np.bincount(owner, own)
        slope = (own * (1 / variance - squares / variance**2)[owner]) @ features
        value = (np.log(variance) + squares / variance).sum() + stiffness @ weights**2
        return value / len(squares), (slope + 2 * stiffness * weights) / len(squares)

    weights = minimize(cost, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x
    return np.r_[weights[:-1] / scale, level + weights[-1] - centre @ weights[:-1] / scale]
