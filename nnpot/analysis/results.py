"""What an analysis returns."""

from __future__ import annotations

from dataclasses import dataclass, field

import pandas as pd
from ase import Atoms

from nnpot.chemistry.graph import Graph

STATISTICS = ["score", "error", "sampling_error", "model_error", "share_first", "frames"]
RING_COLUMNS = ["rank", "atoms", *STATISTICS, "size", "elements"]
SITE_COLUMNS = ["probe", "rank", "atoms", *STATISTICS, "kind", "elements", "flag"]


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
    atoms
        Each atom's mean relevance in eV, and its mean charge.
    frames
        Each frame's energy and uncertainties, and its ring and site scores.
    relevance
        Each frame's relevance of each atom, in eV.
    structure, graph
        The first frame of the analysed atoms, with their total charge, and their bonds.
    notes
        What was inferred, skipped or left out.
    """

    name: str
    rings: pd.DataFrame
    sites: pd.DataFrame
    atoms: pd.DataFrame = field(repr=False)
    frames: pd.DataFrame = field(repr=False)
    relevance: pd.DataFrame = field(repr=False)
    structure: Atoms = field(repr=False)
    graph: Graph = field(repr=False)
    level_of_theory: str
    notes: list[str]
