"""The rankings as people read them, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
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
ROLES = {"donor": "H-bond acceptor", "acceptor": "H-bond donor", "charge": "+1 charge"}
"""A site is the opposite of the probe that finds it."""
FLAGS = {
    "held": "a bond would break or the proton move",
    "rearranged": "a new bond forms",
    "antiaromatic": "antiaromatic",
    "unconverged": "not fully relaxed",
}


@dataclass(frozen=True)
class Ranking:
    """A titled table of text. Those of an analysis have a `key`, and the `table` behind them."""

    title: str
    rows: Sequence[tuple[str, ...]]
    headings: tuple[str, ...] = ("rank", "atoms", "elements", "score", "error", "remark")
    key: str = ""
    table: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def name(self) -> str:
        """``ring``, ``residues`` or the probe."""
        return "ring" if self.key.startswith("ring:") else self.key

    @property
    def role(self) -> str:
        """What a legend calls its entries."""
        return ROLES.get(self.name, self.name)

    @property
    def is_probe(self) -> bool:
        """Whether it ranks sites."""
        return self.name not in ("ring", "residues")

    @property
    def errors(self) -> pd.Series:
        """Each score's error, or its sampling error where the model's is unknown."""
        return self.table["error"].fillna(self.table.get("sampling_error", 0.0))


def named(row: dict[str, Any]) -> str:
    """A ring or site as a chemist writes it, such as O2/O3."""
    if "size" in row or row["kind"] == "ring face":
        return f"{'ring' if 'size' in row else 'the face of ring'} {row['atoms']}"
    return "/".join(map(str.__add__, row["elements"].split(), row["atoms"].split()))


def rankings(analysis: Analysis) -> list[Ranking]:
    """One table for each ring size, then one for each probe."""
    rings = [
        Ranking(
            f"Aromaticity of {size}-membered rings (benzene = 1)",
            _rows(table, 2),
            key=f"ring:{size}",
            table=table,
        )
        for size, table in analysis.rings.groupby("size", sort=False)
    ]
    by_probe = analysis.sites.groupby("probe", sort=False)
    sites = [
        Ranking(
            PROBE_TITLES.get(probe, f"Local chemical potential of {probe}, negated, kcal/mol"),
            _rows(table, 1),
            key=probe,
            table=table,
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
    table = analysis.residues.rename(columns={"energy": "score", "sampling_error": "error"})
    return rings + sites + [Ranking(title, residues, headings, "residues", table)] * bool(residues)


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
