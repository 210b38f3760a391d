"""The HTML: the whole page, and the summaries that notebooks show."""

from __future__ import annotations

import re
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from nnpot.analysis.explanation import Explanation
from nnpot.analysis.results import Analysis
from nnpot.chemistry.electrons import stated_charge
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import lewis_structure
from nnpot.report import answer, series
from nnpot.report.checks import checks
from nnpot.report.drawing import HUES, Sketch, drawable, hue
from nnpot.report.movie import movie, viewing_stride
from nnpot.report.tables import Ranking, rankings

BUNDLE = "chemiscope/sphinx/static/chemiscope.min.js"
PLOT_SIZE = 1000
"""The width and height of a plot's coordinates."""


class Library(NamedTuple):
    """A viewer's JavaScript, safe inside a ``script`` element, with its version and licence."""

    code: str
    version: str
    licence: str


def render(analysis: Analysis) -> str:
    """The page, which needs no other file and no network."""
    parts, viewer = _summary(analysis), library()
    return (
        _templates()
        .get_template("page.html")
        .render(
            **parts,
            viewer=viewer,
            movie=viewer and movie(analysis),
            stride=viewing_stride(analysis),
            x=series.abscissa(analysis),
            score_panels=series.score_panels(analysis, parts["rankings"]),
            check_panels=series.check_panels(analysis),
        )
    )


def summary(analysis: Analysis) -> str:
    """The answer, the drawings and the tables' heads, with no script: notebooks often drop them."""
    return _templates().get_template("summary.html").render(_summary(analysis))


def framed(analysis: Analysis, height: int) -> str:
    """The page in a frame, where its scripts and styles cannot reach the notebook."""
    return _templates().get_template("frame.html").render(page=render(analysis), height=height)


def explanation_summary(why: Explanation) -> str:
    """A drawing coloured by relevance, and the relevance of each group."""
    atoms, drawing, legend = why.structure, None, ""
    if not atoms.pbc.any() and drawable(graph := Graph.from_atoms(atoms)):
        charge = stated_charge(atoms) or 0
        lewis = lewis_structure(graph, charge, charge)
        sketch = Sketch(graph, lewis, atoms.positions, range(len(atoms)))
        painting = sketch.by_relevance(why.atoms, unit="")
        drawing, legend = sketch.svg(painting), painting.legend
    template = _templates().get_template("explanation.html")
    return template.render(why=why, drawing=drawing, legend=legend, groups=why.summed())


@cache
def library() -> Library | None:
    """chemiscope's bundle, which holds 3Dmol.js. Without it a finished job still gets its page."""
    try:
        package = metadata.distribution("chemiscope")
        code = Path(str(package.locate_file(BUNDLE))).read_text(encoding="utf-8")
    except (metadata.PackageNotFoundError, OSError):
        return None
    # These would end the element early. They stand in strings and patterns, which read \x3C as <.
    code = re.sub(r"<(?=!--|/?script)", r"\\x3C", code, flags=re.IGNORECASE)
    return Library(code, package.version, package.read_text("licenses/LICENSE") or "")


def _summary(analysis: Analysis) -> dict[str, Any]:
    ranked = rankings(analysis)
    return {
        "analysis": analysis,
        "rankings": ranked,
        "findings": answer.findings(ranked),
        "gaps": answer.gaps(analysis),
        "caveats": answer.caveats(analysis),
        "checks": checks(analysis),
        "sketch": Sketch.of(analysis),
    }


def _bars(ranking: Ranking) -> list[tuple[float, float, float] | None]:
    """Each row's score, and the ends of its error bar, in percent of a common axis."""
    scores, errors = ranking.table["score"].to_numpy(float), ranking.errors.to_numpy(float)
    values = np.c_[scores, scores - errors, scores + errors]
    known = values[np.isfinite(values)]
    if ranking.name == "ring":
        known = np.r_[known, 0, 1]
    if not len(known) or not np.ptp(known):
        return [None] * len(values)
    shares = (4 + 92 * (values - known.min()) / np.ptp(known)).round(1)
    return [tuple(row) if np.isfinite(row).all() else None for row in shares.tolist()]


def _path(x: Any, y: Any, across: tuple[float, float], up: tuple[float, float]) -> str:
    """The points of an SVG polyline."""
    points = np.c_[np.interp(x, across, (0, PLOT_SIZE)), np.interp(y, up, (PLOT_SIZE, 0))]
    return " ".join(f"{a:.0f},{b:.0f}" for a, b in points.tolist())


def _colour(ranking: Ranking) -> str:
    return "#" + bytes(round(255 * part) for part in HUES[hue(ranking)]).hex()


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("nnpot.report"),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.globals.update(
        bars=_bars, path=_path, colour=_colour, ticks=series.ticks, PLOT_SIZE=PLOT_SIZE
    )
    return templates
