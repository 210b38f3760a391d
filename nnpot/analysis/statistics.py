"""Averages over frames that are correlated in time, and ranks."""

from __future__ import annotations

import numpy as np
import pandas as pd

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


def ranking(
    entries: pd.DataFrame, series: np.ndarray, calibration: Calibration | None
) -> pd.DataFrame:
    """`entries`, one for each column of `series` [frames, entries], with scores and best first.

    The index still says which column each was. Without a calibration the model's error is unknown,
    and so is the total.
    """
    model_error = np.nan if calibration is None else calibration.error
    error = sampling_error(series)
    wins = np.bincount(series.argmax(axis=1), minlength=len(entries))
    table = entries.assign(
        score=series.mean(axis=0),
        error=np.hypot(error, model_error),
        sampling_error=error,
        model_error=model_error,
        share_first=wins / len(series),
        frames=len(series),
    )
    table = table.sort_values("score", ascending=False, kind="stable")
    return table.assign(rank=np.arange(1, len(table) + 1))
