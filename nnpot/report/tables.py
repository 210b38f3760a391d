"""The rankings as people read them, for the terminal and the page alike."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from nnpot.analysis.results import Analysis

PROBE_TITLES = {
    "proton": "Proton affinity (gas phase, not pKa), kcal/mol",
    "charge": "Binding of a +1 point charge, kcal/mol",
}
FLAGS = {
    "held": "a bond would break or the proton move",
    "rearranged": "a new bond forms",
    "unconverged": "not fully relaxed",
}


@dataclass(frozen=True)
class Ranking:
    """A titled table of text."""

    title: str
    rows: list[tuple[str, ...]]
    headings: tuple[str, ...] = ("rank", "atoms", "elements", "score", "error", "remark")


def rankings(analysis: Analysis) -> list[Ranking]:
    """One table for each ring size, then one for each probe."""
    rings = [
        Ranking(f"Aromaticity of {size}-membered rings (benzene = 1)", _rows(table, 2))
        for size, table in analysis.rings.groupby("size", sort=False)
    ]
    by_probe = analysis.sites.groupby("probe", sort=False)
    return rings + [Ranking(PROBE_TITLES[probe], _rows(table, 1)) for probe, table in by_probe]


def _rows(table: pd.DataFrame, digits: int) -> list[tuple[str, ...]]:
    return [
        (
            *(str(row["rank"]), row["atoms"], row["elements"]),
            f"{row['score']:z.{digits}f}",
            "unknown" if pd.isna(row["error"]) else f"± {row['error']:.{digits}f}",
            "ring face" if row.get("kind") == "ring face" else FLAGS.get(row.get("flag"), ""),
        )
        for row in table.to_dict("records")
    ]
