"""The settings that define a network's shape and physics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from ase.data import chemical_symbols

Family = Literal["nnpot", "dtnn", "schnet", "coulomb-kernel", "coulomb-network"]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """Everything about a network except its weights.

    Attributes
    ----------
    elements
        Atomic numbers, in the order of the embedding's rows.
    family
        nnpot's own network, or a classic one, whose class says which of these settings it reads.
    cutoff : Å
        The reach of one message.
    long_cutoff : Å
        The reach of the Coulomb and dispersion terms.
    softening, dispersion_radius : Å
        Inside about these distances the two terms level off, and the network takes over.
    coulomb_order
        The Coulomb force is damped by 1 - (r / long_cutoff)^order.
    layers
        Rounds of messages.
    features, hidden
        Width of each atom's scalar state, and of the MLP that updates it.
    channels, radial
        Scalars that an atom sends, and the radial functions that weight them.
    first_channels
        `channels` of the first layer, whose messages say only which element sends them.
    cubic
        Whether products of three moments join their squares, which gives four-body terms.
    moments
        Vectors, and as many rank-two tensors, that each atom forms from its messages.
    passed
        How many of those it sends on to its neighbours in the next round.
    head
        Width of the last hidden layer.
    largest, terms
        Of a Coulomb-matrix model: the atoms that fit its matrix, and its kernels or binary inputs.
    """

    elements: tuple[int, ...]
    family: Family = "nnpot"
    cutoff: float = 5.0
    long_cutoff: float = 10.0
    softening: float = 2.0
    dispersion_radius: float = 3.5
    coulomb_order: int = 4
    layers: int = 2
    features: int = 128
    hidden: int = 128
    channels: int = 16
    first_channels: int = 10
    radial: int = 12
    cubic: bool = True
    moments: int = 32
    passed: int = 16
    head: int = 64
    largest: int = 0
    terms: int = 0

    @property
    def is_smooth(self) -> bool:
        """Whether the energy has a gradient everywhere."""
        return not self.family.startswith("coulomb")

    def species(self, numbers: np.ndarray) -> np.ndarray:
        """Each atom's row in the embedding, or -1 for an element that has none."""
        rows = np.full(len(chemical_symbols), -1)
        rows[list(self.elements)] = np.arange(len(self.elements))
        return rows[numbers]

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Architecture:
        """The inverse of ``dataclasses.asdict``, after a trip through JSON."""
        return cls(**{**fields, "elements": tuple(fields["elements"])})
