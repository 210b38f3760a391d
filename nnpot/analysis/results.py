"""What an analysis returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from ase import Atoms

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import Lewis

STATISTICS = ["score", "error", "sampling_error", "model_error", "share_first", "frames"]
RING_COLUMNS = [
    "rank",
    "atoms",
    *STATISTICS,
    *"size elements flag ties homa energy relevance".split(),
]
SITE_COLUMNS = [
    "probe",
    "rank",
    "atoms",
    *STATISTICS,
    *"kind elements flag ties state accessibility occupancy binding".split(),
]
RESIDUE_COLUMNS = ["residue", "name", "charge", "energy", "sampling_error", "frames"]


class Map(NamedTuple):
    """A probe's binding energy `values` [x, y, z] in kcal/mol, on a cubic grid, in Å."""

    origin: np.ndarray
    spacing: float
    values: np.ndarray


class Extras(Protocol):
    """Gives the parts of an `Analysis` that wait until they are asked for."""

    def explained(self) -> pd.DataFrame: ...
    def maps(self) -> dict[str, Map]: ...
    def surface(self) -> pd.DataFrame: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Analysis:
    """Rankings and the values behind them. docs/analysis.md defines every column.

    Atoms are named by their zero-based index in the input.

    Attributes
    ----------
    rings
        By ring size, the most aromatic first. Benzene scores 1.
    sites
        By probe, the most strongly binding first, in kcal/mol.
    residues
        With ``around``: their interaction energies with the selection, in kcal/mol, lowest first.
    atoms
        Each atom's mean relevance in eV, and its mean charge.
    frames
        Each frame's energy and uncertainties, and its ring and site scores.
    relevance
        Each frame's relevance of each atom, in eV.
    structure, graph, lewis
        The first frame of the analysed atoms, with their total charge, numbered from zero in the
        order of `atoms` and followed by any caps; their bonds; and any stated bond orders.
    positions, charges : [frames, atoms, 3] and [frames, atoms], float32
        Of the atoms of `structure`, in Å and elementary charges, without any surroundings.
    names
        Each atom's ``name``, ``residue``, residue ``number`` and ``chain``, if the input has them.
    surroundings
        With ``around``: each atom of the `residues` in the first frame, with its atomic ``number``,
        its ``residue``, and ``x``, ``y`` and ``z``.
    notes
        What was inferred, skipped or left out.
    thermostat_k
        The temperature that the dynamics was set to, if that is known.
    command, versions, model
        What made the result.
    """

    name: str
    rings: pd.DataFrame
    sites: pd.DataFrame
    residues: pd.DataFrame = field(repr=False)
    atoms: pd.DataFrame = field(repr=False)
    frames: pd.DataFrame = field(repr=False)
    relevance: pd.DataFrame = field(repr=False)
    structure: Atoms = field(repr=False)
    graph: Graph = field(repr=False)
    lewis: Lewis | None = field(default=None, repr=False)
    positions: np.ndarray = field(repr=False)
    charges: np.ndarray = field(repr=False)
    names: pd.DataFrame = field(repr=False)
    surroundings: pd.DataFrame = field(repr=False)
    details: Extras = field(repr=False)
    level_of_theory: str
    notes: list[str]
    thermostat_k: float | None = field(default=None, repr=False)
    command: str = field(default="", repr=False)
    versions: dict[str, str] = field(repr=False)
    model: dict[str, str] = field(repr=False)

    @cached_property
    def explained(self) -> pd.DataFrame:
        """Relevance by atom, group and pair: of the energy, the rings and the best sites."""
        return self.details.explained()

    @cached_property
    def maps(self) -> dict[str, Map]:
        """The ``charge`` and ``atom`` probes on a grid around the first frame."""
        return self.details.maps()

    @cached_property
    def surface(self) -> pd.DataFrame:
        """The same probes on the first frame's molecular surface."""
        return self.details.surface()
