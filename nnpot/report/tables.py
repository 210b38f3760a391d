"""The rankings as people read them, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from nnpot.analysis.results import Analysis

PROBE_TITLES = {
    "proton": "Proton affinity (gas phase, not pKa), kcal/mol",
    "electrophile": "σ-complex at an aromatic CH: proton affinity, ordered for solution, kcal/mol",
    "donor": "Strength as a hydrogen-bond acceptor, kcal/mol",
    "acceptor": "Strength as a hydrogen-bond donor, to NH₃ in vacuum, kcal/mol",
    "charge": "Binding of a +1 point charge, kcal/mol",
}
FLAGS = {
    "held": "a bond would break or the proton move",
    "rearranged": "a new bond forms",
    "antiaromatic": "antiaromatic",
    "unconverged": "not fully relaxed",
}


@dataclass(frozen=True)
class Ranking:
    """A titled table of text."""

    title: str
    rows: Sequence[tuple[str, ...]]
    headings: tuple[str, ...] = ("rank", "atoms", "elements", "score", "error", "remark")


def rankings(analysis: Analysis) -> list[Ranking]:
    """One table for each ring size, then one for each probe."""
    rings = [
        Ranking(f"Aromaticity of {size}-membered rings (benzene = 1)", _rows(table, 2))
        for size, table in analysis.rings.groupby("size", sort=False)
    ]
    by_probe = analysis.sites.groupby("probe", sort=False)
    sites = [
        Ranking(
            PROBE_TITLES.get(probe, f"Local chemical potential of {probe}, negated, kcal/mol"),
            _rows(table, 1),
        )
        for probe, table in by_probe
    ]
    residues = [
        (
            str(rank),
            row["name"],
            f"{row['charge']:+d}",
            _number(row["energy"], 1),
            f"± {row['sampling_error']:.1f}",
            "",
        )
        for rank, row in enumerate(analysis.residues.to_dict("records"), 1)
    ]
    title = "Interaction with each capped residue, in vacuum (not an affinity), kcal/mol"
    headings = ("rank", "residue", "charge", "energy", "sampling error", "")
    return rings + sites + [Ranking(title, residues, headings)] * bool(residues)


def library_rankings(table: pd.DataFrame) -> list[Ranking]:
    """The result of `nnpot.rank`, as one table for each set of molecules that compete."""
    rankings = []
    for among, part in table[table["among"] != ""].groupby("among", sort=False):
        shown = part.assign(elements=part["smiles"], atoms=part["name"])
        headings = ("rank", "name", "scored as", "score", "error", "remark")
        rankings.append(Ranking(among, _rows(shown, 2 if among.endswith("rings") else 1), headings))
    return rankings


def _rows(table: pd.DataFrame, digits: int) -> list[tuple[str, ...]]:
    return [
        (
            *(str(row["rank"]), row["atoms"], row["elements"], _number(row["score"], digits)),
            "unknown" if pd.isna(row["error"]) else f"± {row['error']:.{digits}f}",
            "; ".join(filter(None, _remarks(row))),
        )
        for row in table.to_dict("records")
    ]


def _remarks(row: dict[str, Any]) -> list[str]:
    return [
        "ring face" * (row.get("kind") == "ring face"),
        "occupied" * (row.get("state") == "occupied"),
        FLAGS.get(row["flag"], ""),
        row["ties"] and f"tied {row['ties']}",
    ]


def _number(value: float, digits: int) -> str:
    return "out of range" if pd.isna(value) else f"{value:z.{digits}f}"
