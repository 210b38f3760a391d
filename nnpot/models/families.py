"""The families of network, by name."""

from __future__ import annotations

import pkgutil
from typing import Any

from nnpot.models.base import EnergyNetwork
from nnpot.models.config import Architecture, Family

CLASSES: dict[Family, str] = {
    "nnpot": "nnpot.models.network:Network",
    "dtnn": "nnpot.models.classic.continuous:DTNN",
    "schnet": "nnpot.models.classic.continuous:SchNet",
    "coulomb-kernel": "nnpot.models.classic.coulomb:CoulombKernel",
    "coulomb-network": "nnpot.models.classic.coulomb:CoulombNetwork",
}
_LOCAL = {"cutoff": 5.0, "long_cutoff": 5.0, "layers": 3, "radial": 26}
# These need no neighbours, except to find atoms that overlap.
_WHOLE = {"cutoff": 0.5, "long_cutoff": 0.5}
PUBLISHED: dict[Family, dict[str, Any]] = {
    "nnpot": {},
    "dtnn": {**_LOCAL, "features": 30, "hidden": 60, "head": 15},
    "schnet": {**_LOCAL, "features": 64, "hidden": 64, "head": 32},
    "coulomb-kernel": {**_WHOLE, "head": 1},
    "coulomb-network": {**_WHOLE, "hidden": 400, "head": 100},
}
"""The widths of the papers, as changes to the defaults of `Architecture`."""


def build_network(shape: Architecture, *, seed: int = 0) -> EnergyNetwork:
    """A network of this shape, with random weights."""
    return pkgutil.resolve_name(CLASSES[shape.family])(shape, seed=seed)
