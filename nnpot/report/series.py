"""Values along the trajectory, reduced to as many points as a plot can show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from nnpot.analysis.results import Analysis
from nnpot.dynamics.doubt import UNFAMILIAR
from nnpot.report.tables import Ranking, named

MOST_POINTS = 400
COLOURS = ("#1f5fa8", "#d9731a", "#1b9e77", "#b5487f", "#7a7f87")


class Line(NamedTuple):
    """`points` has the columns ``x``, ``mean``, ``min`` and ``max``, over runs of frames."""

    label: str
    atoms: str
    colour: str
    points: pd.DataFrame


class Panel(NamedTuple):
    """One plot. `mark` is a level to compare with."""

    title: str
    lines: list[Line]
    mark: float | None = None

    @property
    def limits(self) -> tuple[float, float]:
        """Of the vertical axis."""
        values = np.concatenate([line.points[["min", "max"]] for line in self.lines], axis=None)
        values = np.r_[values, [] if self.mark is None else self.mark]
        margin = max(0.06 * np.ptp(values), 5e-3)
        return values.min() - margin, values.max() + margin


def abscissa(analysis: Analysis) -> pd.Series:
    """Each frame's time, if that is known and runs forward, or else its number."""
    frames = analysis.frames
    if "time_ps" in frames and (frames["time_ps"].diff().iloc[1:] > 0).all():
        return frames["time_ps"].rename("Time, ps")
    return frames.index.to_series().rename("Frame")


def score_panels(analysis: Analysis, rankings: Sequence[Ranking]) -> list[Panel]:
    """The leading entries of each ranking."""
    x, panels = abscissa(analysis), []
    # A ring's face and its equivalent atoms can have the same title.
    frames = analysis.frames.loc[:, ~analysis.frames.columns.duplicated()]
    for ranking in (ranking for ranking in rankings if ranking.key != "residues"):
        columns = {
            (named(row), row["atoms"]): frames[f"{ranking.name} {row['atoms']}"]
            for row in ranking.table.head(len(COLOURS)).to_dict("records")
        }
        panels.append(_panel(ranking.title, x, columns))
    return [panel for panel in panels if panel.lines]


def check_panels(analysis: Analysis) -> dict[str, Panel]:
    """By the name of the check that they show."""
    x, frames = abscissa(analysis), analysis.frames
    temperature = frames.get("temperature_k", pd.Series(dtype=float))
    energy = frames["energy"] - frames["energy"].mean()
    described = {
        "Energy": ("Potential energy less its mean, eV", energy, None),
        "Temperature": ("Temperature, K", temperature, analysis.thermostat_k),
        "Uncertainty": ("Largest force uncertainty, eV/Å", frames["force_std"], UNFAMILIAR),
    }
    panels = {
        name: _panel(title, x, {("", ""): values}, mark)
        for name, (title, values, mark) in described.items()
    }
    return {name: panel for name, panel in panels.items() if panel.lines}


def ticks(lowest: float, highest: float) -> list[float]:
    """A few round numbers in the range."""
    rough = (highest - lowest) / 5
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[steps >= rough][0]
    return (step * np.arange(np.ceil(lowest / step), np.floor(highest / step) + 1) + 0.0).tolist()


def _panel(
    title: str,
    x: pd.Series,
    columns: Mapping[tuple[str, str], pd.Series],
    mark: float | None = None,
) -> Panel:
    lines = []
    for ((label, atoms), column), colour in zip(columns.items(), COLOURS, strict=False):
        if len(values := column.dropna()) > 1:
            runs = np.arange(len(values)) // -(-len(values) // MOST_POINTS)
            points = values.groupby(runs).agg(["mean", "min", "max"])
            points["x"] = x[values.index].groupby(runs).mean()
            lines.append(Line(label, atoms, colour, points))
    return Panel(title, lines, mark)
