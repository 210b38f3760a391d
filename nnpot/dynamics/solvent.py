"""How well a continuum solvates a structure's atomic charges: the generalised Born model.

The pair formula is that of Still et al., J. Am. Chem. Soc. 112, 6127 (1990), and the Born radii
those of Hawkins, Cramer and Truhlar, Chem. Phys. Lett. 246, 122 (1995).
"""

from __future__ import annotations

import numpy as np
from ase import Atoms
from ase.data import vdw_radii
from scipy.spatial.distance import cdist

from nnpot.units import COULOMB

CHLOROFORM = 4.81
"""Its dielectric constant."""
OVERLAP = 0.8
"""A neighbour displaces solvent within this share of its radius, since neighbours overlap."""
LARGEST_RADIUS = 10.0
"""Å."""


def solvation(atoms: Atoms, charges: np.ndarray, dielectric: float = CHLOROFORM) -> float:
    """eV, the electrostatic energy released as the structure enters the solvent."""
    distances, radii = cdist(atoms.positions, atoms.positions), vdw_radii[atoms.numbers]
    squares = np.outer(born := _born_radii(distances, radii), born)
    reach = np.sqrt(distances**2 + squares * np.exp(-(distances**2) / (4 * squares)))
    return float(0.5 * COULOMB * (1 - 1 / dielectric) * charges @ (1 / reach) @ charges)


def _born_radii(distances: np.ndarray, radii: np.ndarray) -> np.ndarray:
    gaps, spheres = distances + np.eye(len(radii)), OVERLAP * radii
    inner, outer = np.maximum(radii[:, None], np.abs(gaps - spheres)), gaps + spheres
    shells = (gaps - spheres**2 / gaps) / 4 * (1 / outer**2 - 1 / inner**2)
    displaced = 0.5 * (1 / inner - 1 / outer + shells + np.log(inner / outer) / (2 * gaps))
    displaced *= (outer > radii[:, None]) & (distances > 0)
    return 1 / np.maximum(1 / radii - displaced.sum(axis=1), 1 / LARGEST_RADIUS)
