"""The page's drawings and plots as SVG or PNG files."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nnpot.analysis.results import Analysis
from nnpot.errors import InputError, check_choice
from nnpot.report import series
from nnpot.report.drawing import MAX_ATOMS, MAX_MOLECULES, Sketch
from nnpot.report.tables import Ranking, named, rankings

MOST_ROWS = 12


def write_figure(analysis: Analysis, path: Path, what: str | None) -> None:
    """See `nnpot.Analysis.export`."""
    ranked, what = rankings(analysis), what or "relevance"
    drawable = {ranking.key: ranking for ranking in ranked if ranking.key != "residues"}
    offered = {
        "relevance": True,
        "sites": len(analysis.sites),
        "scores": ranked,
        "series": len(analysis.frames) > 1,
    }
    check_choice("figure", what, [*(name for name in offered if offered[name]), *drawable])
    if what in ("scores", "series"):
        figure = _scores(ranked) if what == "scores" else _series(analysis, ranked)
        figure.savefig(path, dpi=200)
        return
    if (sketch := Sketch.of(analysis)) is None:
        raise InputError(
            f"A drawing takes up to {MAX_ATOMS} atoms in {MAX_MOLECULES} molecules. Select fewer, "
            "or export a PDB file."
        )
    if what == "relevance":
        painting = sketch.by_relevance(analysis.atoms["relevance"].to_numpy())
    else:
        painting = sketch.by_site(ranked) if what == "sites" else sketch.by_rank(drawable[what])
    is_png = path.suffix.lower() == ".png"
    path.write_bytes(sketch.png(painting) if is_png else sketch.svg(painting, legend=True).encode())


def _scores(ranked: Sequence[Ranking]) -> Any:
    figure, panels = _panels([0.8 + 0.22 * min(len(each.rows), MOST_ROWS) for each in ranked])
    for axes, ranking in zip(panels, ranked, strict=True):
        head = ranking.table.head(MOST_ROWS)
        labels = head["name"] if "name" in head else map(named, head.to_dict("records"))
        errors = ranking.errors.head(MOST_ROWS)
        axes.errorbar(head["score"], range(len(head)), xerr=errors, fmt="o", c=series.COLOURS[0])
        axes.set_yticks(range(len(head)), list(labels), parse_math=False)
        axes.set_ylim(len(head) - 0.5, -0.5)
        axes.set_xlabel(ranking.title, fontsize=9)
    return figure


def _series(analysis: Analysis, ranked: Sequence[Ranking]) -> Any:
    shown = [*series.score_panels(analysis, ranked), *series.check_panels(analysis).values()]
    figure, panels = _panels([1.7] * len(shown), sharex=True)
    for axes, panel in zip(panels, shown, strict=True):
        for label, _, colour, points in panel.lines:
            axes.fill_between("x", "min", "max", data=points, color=colour, alpha=0.2, linewidth=0)
            axes.plot(points["x"], points["mean"], color=colour, label=label, linewidth=1)
        if panel.mark is not None:
            axes.axhline(panel.mark, color="0.5", linewidth=0.8, linestyle="--")
        if panel.lines[0].label:
            axes.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
        axes.set_title(panel.title, fontsize=9, loc="left")
    panels[-1].set_xlabel(series.abscissa(analysis).name)
    return figure


def _panels(heights: Sequence[float], *, sharex: bool = False) -> tuple[Any, Any]:
    # It takes half a second to import, and the report does without it.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, sum(heights)), layout="constrained")
    panels = figure.subplots(len(heights), sharex=sharex, squeeze=False, height_ratios=heights)
    return figure, panels[:, 0]
