"""The result in a few plain sentences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from nnpot.analysis.results import Analysis
from nnpot.report.tables import FLAGS, Ranking, named

OPENINGS = {
    "proton": "A proton binds best at",
    "electrophile": "An electrophile attacks best at",
    "donor": "The best hydrogen-bond acceptor is",
    "acceptor": "The best hydrogen-bond donor is",
    "charge": "A positive charge binds best at",
}
HARDLY_AROMATIC = 0.2
MOST_RIVALS = 3
CLEAR = 2.0
"""A lead of so many errors is clear. One of a single error is a tie."""


class Finding(NamedTuple):
    """A sentence: its `opening`, the `winner`, and the `rest`. `row` leads the `ranking`."""

    opening: str
    winner: str
    rest: str
    ranking: Ranking
    row: dict


def findings(rankings: Sequence[Ranking]) -> list[Finding]:
    """What leads each ranking, and whether the lead is clear."""
    return [
        _residue(ranking) if ranking.key == "residues" else _leader(ranking)
        for ranking in rankings
        if ranking.table["score"].notna().any()
    ]


def gaps(analysis: Analysis) -> list[str]:
    """What a reader would look for in vain."""
    lines = []
    if analysis.rings.empty:
        unscored = "No ring was scored." if analysis.graph.rings else ""
        lines.append(unscored or "There is no ring of four to eight atoms.")
    if analysis.sites.empty:
        lines.append("No site was probed.")
    return lines


def caveats(analysis: Analysis) -> list[str]:
    """How far to trust the findings."""
    n_frames, lines = len(analysis.frames), []
    errors = pd.Series([*analysis.rings["error"], *analysis.sites["error"]], dtype=float)
    if errors.notna().any() and n_frames > 1:
        lines.append(
            "Each ± is a standard error, which joins the model's validated error with that of "
            f"sampling a trajectory of {n_frames:,} frames."
        )
    elif errors.notna().any():
        lines.append("This is one geometry, so each ± is the model's validated error alone.")
    if errors.isna().any():
        lines.append("A score without a ± is not calibrated for this model: trust only the order.")
    if (analysis.rings["size"] == 8).any():
        lines.append("The scores of eight-membered rings are not reliable.")
    if len(sites := analysis.sites):
        lines.append("Site energies are gas-phase values, not pKa values or affinities in water.")
        if sites.loc[sites["probe"] == "donor", "model_error"].notna().any():
            lines.append("Acceptor strengths are then calibrated against measurements in CCl₄.")
    return lines


def _leader(ranking: Ranking) -> Finding:
    best, *others = ranking.table.to_dict("records")
    is_ring, winner = ranking.name == "ring", named(best)
    value = " ".join(ranking.rows[0][3:5]).removesuffix(" unknown")
    opening = OPENINGS.get(ranking.key, f"The {ranking.key} probe scores highest at")
    rest = f" ({value} kcal/mol)"
    if is_ring:
        opening = f"The {'most aromatic' if others else 'only'} {best['size']}-membered ring is"
        winner, rest = f"atoms {best['atoms']}", f" (aromaticity {value}; benzene is 1)"
        if best["score"] < HARDLY_AROMATIC and not best["flag"]:
            rest += ", which is not aromatic"
    if best["flag"]:
        where = {"held": "where ", "rearranged": "where "}.get(best["flag"], "which is ")
        rest += f", {where}{FLAGS[best['flag']]}"
    if best.get("state") == "occupied":
        rest += ", though it is occupied"

    return Finding(opening, winner, f"{rest}.{_lead(best, others)}", ranking, best)


def _lead(best: dict, others: list[dict]) -> str:
    """How sure the first place is."""
    if rivals := others[: int(best["ties"].split()[-1]) - 1] if best["ties"] else []:
        names = [*map(named, rivals)] if len(rivals) <= MOST_RIVALS else [f"{len(rivals)} others"]
        return f" It ties with {' and '.join(filter(None, [', '.join(names[:-1]), names[-1]]))}."
    if not others:
        return ""
    if pd.isna(best["error"]):
        return f" Next is {named(others[0])}."
    gap, error = best["score"] - others[0]["score"], math.hypot(best["error"], others[0]["error"])
    return f" It is {'clearly' if gap > CLEAR * error else 'probably'} ahead of {named(others[0])}."


def _residue(ranking: Ranking) -> Finding:
    best, (_, name, _, energy, error, _) = ranking.table.iloc[0].to_dict(), ranking.rows[0]
    rest = f" ({energy} {error} kcal/mol in vacuum, with the sampling error alone)."
    return Finding("The lowest interaction energy is that with", name, rest, ranking, best)
