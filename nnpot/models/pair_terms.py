"""The analytic pair energies: a repulsive core, electrostatics and dispersion."""

from __future__ import annotations

import torch
from torch import Tensor

from nnpot.models.config import Architecture
from nnpot.units import COULOMB


def core_energy(distances: Tensor, reach: Tensor, strength: Tensor) -> Tensor:
    """eV. Screened nuclear repulsion, which ends smoothly at `reach`, inside any bond length."""
    return COULOMB * strength / distances * torch.relu(1 - distances / reach) ** 3


def coulomb_kernel(squared: Tensor, shape: Architecture) -> Tensor:
    """eV/e², of squared distances. It and its slope vanish at the long cutoff.

    Because it ends at zero, it lies `coulomb_shift` below Coulomb's law.
    """
    cutoff, power = shape.long_cutoff, shape.coulomb_order - 1
    scaled = torch.sqrt(torch.sqrt(squared * squared + shape.softening**4)) / cutoff
    scaled = torch.clamp(scaled, max=1.0)
    return COULOMB / cutoff * (1 / scaled - 1 + (scaled**power - 1) / power)


def coulomb_shift(shape: Architecture) -> float:
    """eV/e². Over all pairs it sums to shift * (Q² - Σq²) / 2, which needs no pairs to add back."""
    return COULOMB / shape.long_cutoff * shape.coulomb_order / (shape.coulomb_order - 1)


def dispersion_kernel(squared: Tensor, shape: Architecture) -> Tensor:
    """1/Å⁶, of squared distances. It and its slope vanish at the long cutoff."""
    sixth = squared * squared * squared
    inside = torch.relu(1 - sixth / shape.long_cutoff**6)
    return -inside * inside / (sixth + shape.dispersion_radius**6)
