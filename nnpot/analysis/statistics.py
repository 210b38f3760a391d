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

    The autocorrelation is summed in pairs until a pair is negative (Geyer's initial positive
    sequence). Frames never count as more than independent.
    """
    n_frames = len(series)
    if n_frames < 2 or series.shape[1] == 0:
        return np.zeros(series.shape[1])
    spectrum = np.fft.rfft(series - series.mean(axis=0), 2 * n_frames, axis=0)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2, axis=0)[:n_frames] / (n_frames - 1)
    pairs = covariance[0 : n_frames - 1 : 2] + covariance[1::2]
    summed = 2 * (pairs * np.logical_and.accumulate(pairs > 0, axis=0)).sum(axis=0) - covariance[0]
    return np.sqrt(np.maximum(summed, covariance[0]).clip(min=0) / n_frames)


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
        Before calibration.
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
        error = sampling_error(self.values)
        wins = np.bincount(self.values.argmax(axis=1), minlength=len(self.entries))
        table = pd.DataFrame(self.entries).assign(
            probe=self.name,
            score=self.by_frame().mean().to_numpy(),
            error=np.hypot(error, model_error),
            sampling_error=error,
            model_error=model_error,
            share_first=wins / len(self.frames),
            frames=len(self.frames),
        )
        table = table.sort_values("score", ascending=False, kind="stable")
        return table.assign(rank=np.arange(1, len(table) + 1))


def joined_ranking(series: Sequence[Series], columns: list[str]) -> pd.DataFrame:
    """One ranking after another."""
    if not series:
        return pd.DataFrame(columns=columns).astype(dict.fromkeys(STATISTICS, float))
    return pd.concat([own.ranking() for own in series], ignore_index=True)[columns]
