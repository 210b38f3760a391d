"""Whether the energy has settled, the temperature was held, and the model knew the frames."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from nnpot.analysis.results import Analysis
from nnpot.analysis.statistics import sampling_error
from nnpot.dynamics.doubt import UNFAMILIAR

FEWEST_FRAMES = 20
SIGMAS = 3.0
TEMPERATURE_TOLERANCE = 0.05


class Check(NamedTuple):
    """A verdict, with the figures behind it."""

    name: str
    state: Literal["passed", "warning", "unknown"]
    text: str


def checks(analysis: Analysis) -> list[Check]:
    """Of the energy, the temperature and the uncertainty."""
    return [_energy(analysis), _temperature(analysis), _uncertainty(analysis)]


def _energy(analysis: Analysis) -> Check:
    energy = analysis.frames["energy"].dropna().to_numpy()
    if len(energy) < FEWEST_FRAMES:
        return Check("Energy", "unknown", f"A drift shows only in {FEWEST_FRAMES} frames or more.")
    first, second = np.array_split(energy[:, None], 2)
    change, error = second.mean() - first.mean(), np.hypot(*map(sampling_error, (first, second)))[0]
    text = f"The mean changes by {change:+z.3f} ± {error:.3f} eV from the first half to the second."
    # Half the fluctuation, so that the tiny errors of a long run raise no alarm.
    if abs(change) > max(SIGMAS * error, energy.std() / 2, 1e-3):
        remedy = "The run has not settled: simulate for longer, or leave out its start."
        return Check("Energy", "warning", f"{text} {remedy}")
    return Check("Energy", "passed", f"{text} That shows no drift.")


def _temperature(analysis: Analysis) -> Check:
    if "temperature_k" not in analysis.frames:
        return Check("Temperature", "unknown", "No temperatures were read from the input.")
    values, target = analysis.frames[["temperature_k"]].to_numpy(float), analysis.thermostat_k
    mean, error = values.mean(), sampling_error(values)[0]
    text = f"The mean is {mean:.0f} ± {error:.0f} K"
    if target is None:
        return Check("Temperature", "unknown", f"{text}. No thermostat's setting is known.")
    text += f", and the thermostat was set to {target:g} K."
    if len(values) < FEWEST_FRAMES:
        return Check("Temperature", "unknown", f"{text} There are too few frames to judge.")
    if abs(mean - target) > max(SIGMAS * error, TEMPERATURE_TOLERANCE * target, 1.0):
        remedy = "Simulate for longer, or with a shorter time step."
        return Check("Temperature", "warning", f"{text} {remedy}")
    return Check("Temperature", "passed", text)


def _uncertainty(analysis: Analysis) -> Check:
    frames = analysis.frames
    largest, n_unfamiliar = frames["force_std"].max(), int(frames["unfamiliar"].sum())
    text = f"The largest force uncertainty is {largest:.2f} eV/Å, and the limit {UNFAMILIAR} eV/Å."
    if np.isnan(largest):
        text = "This model gives no uncertainty."
    if n_unfamiliar:
        warning = (
            f"{n_unfamiliar:,} of {len(frames):,} frames lie outside what the model knows, so the "
            "errors may be larger than stated."
        )
        return Check("Uncertainty", "warning", f"{warning} {text}")
    return Check("Uncertainty", "unknown" if np.isnan(largest) else "passed", text)
