"""Averages over frames that are correlated in time, and ranks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nnpot.analysis.results import STATISTICS
from nnpot.models.model import Calibration


def sampling_error(series: np.ndarray) -> np.ndarray:
    """[columns] The standard error of the mean of `series` [frames, columns]; 0 for one frame.

    Each column's NaNs are skipped. The autocorrelation is summed in pairs until a pair is negative
    (Geyer's initial positive sequence). Frames never count as more than independent.
    """
    return np.array([_error(column[~np.isnan(column)]) for column in series.T])


def _error(values: np.ndarray) -> float:
    if (n := len(values)) < 2:
        return 0.0
    spectrum = np.fft.rfft(values - values.mean(), 2 * n)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[:n] / (n - 1)
    pairs = covariance[0 : n - 1 : 2] + covariance[1::2]
    summed = 2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() - covariance[0]
    return float(np.sqrt(max(summed, covariance[0], 0.0) / n))


@dataclass(frozen=True, eq=False)
class Series:
    """The scores of rings or sites that compete with each other.

    Attributes
    ----------
    name
        ``ring``, or the probe.
    entries
        The table columns that describe each one.
    values : [frames, entries]
        Before calibration. NaN where an entry could not be scored, but never in all frames.
    calibration
        Without one the model's error is unknown, and so is the total.
    """

    name: str
    entries: Sequence[Mapping[str, object]]
    values: np.ndarray
    frames: np.ndarray
    calibration: Calibration | None

    def by_frame(self) -> pd.DataFrame:
        """The calibrated scores, with a column for each entry."""
        shift = 0.0 if self.calibration is None else self.calibration.shift
        columns = [f"{self.name} {entry['atoms']}" for entry in self.entries]
        return pd.DataFrame(self.values + shift, index=self.frames, columns=columns)

    def ranking(self) -> pd.DataFrame:
        """The entries with their statistics, best first."""
        model_error = np.nan if self.calibration is None else self.calibration.error
        error, scored = sampling_error(self.values), ~np.isnan(self.values)
        winners = np.nanargmax(self.values[scored.any(axis=1)], axis=1)
        table = pd.DataFrame(self.entries).assign(
            probe=self.name,
            score=self.by_frame().mean().to_numpy(),
            error=np.hypot(error, model_error),
            sampling_error=error,
            model_error=model_error,
            share_first=np.bincount(winners, minlength=len(self.entries)) / len(winners),
            frames=scored.sum(axis=0),
        )
        return ranked(table)


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """`table` by falling ``score``, with each row's ``rank`` and the ranks that it ``ties``.

    Two rows tie if they differ by no more than their errors, added in quadrature.
    """
    table = table.sort_values("score", ascending=False, kind="stable")
    scores, errors = (
        table["score"].to_numpy(),
        table["error"].fillna(table["sampling_error"]).to_numpy(),
    )
    ties = []
    for score, error in zip(scores, errors, strict=True):
        tied = np.flatnonzero(np.abs(scores - score) <= np.hypot(errors, error) + 1e-9)
        ties.append(f"{tied[0] + 1} to {tied[-1] + 1}" if len(tied) > 1 else "")
    return table.assign(rank=np.arange(1, len(table) + 1), ties=ties)


def joined_ranking(series: Sequence[Series], columns: list[str]) -> pd.DataFrame:
    """One ranking after another."""
    if not series:
        return pd.DataFrame(columns=columns).astype(dict.fromkeys(STATISTICS, float))
    return pd.concat([own.ranking() for own in series], ignore_index=True)[columns]


def evenly(items: Sequence | np.ndarray, count: int) -> list:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[int((k + 0.5) * len(items) / count)] for k in range(count)]
