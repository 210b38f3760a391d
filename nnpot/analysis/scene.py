"""What viewers need beside coordinates: the atoms' names, and the residues around them."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from nnpot.reading.subject import Snapshot, Subject


def atom_names(subject: Subject) -> pd.DataFrame:
    """See `Analysis.names`."""
    rows = []
    if (topology := subject.system.named) is not None:
        for atom in map(topology.atom, subject.indices[: subject.n_own].tolist()):
            residue = atom.residue
            rows.append((atom.name, residue.name, residue.resSeq, residue.chain.chain_id or ""))
    return pd.DataFrame(rows, columns=["name", "residue", "number", "chain"])


def surroundings(
    subject: Subject, frame: Snapshot, residues: pd.DataFrame, reach: float | None
) -> pd.DataFrame:
    """See `Analysis.surroundings`. Water counts if it is within `reach` Å in this frame."""
    if reach is None:
        return pd.DataFrame(columns=["number", "residue", "x", "y", "z"])
    graph, residue_of = subject.system.graph, subject.system.residue_of
    gaps = KDTree(frame.positions[: subject.n_own]).query(frame.system, distance_upper_bound=reach)
    water = np.isin(residue_of, residue_of[graph.is_water & np.isfinite(gaps[0])])
    shown = water | np.isin(residue_of, residues["residue"])
    shown[subject.piece.indices[: subject.piece.n_real]] = False
    x, y, z = frame.system[shown].astype(float).round(3).T
    residue = np.where(water, -1, residue_of)[shown]
    return pd.DataFrame(
        {"number": graph.numbers[shown], "residue": residue, "x": x, "y": y, "z": z}
    )
