"""The parity plot and the learning curve."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

MOST_POINTS = 20_000
INK = "#1f5fa8"


def draw_parity(pairs: Mapping[str, np.ndarray], units: Mapping[str, str], path: Path) -> None:
    """Predictions against labels, from `pairs` [2, n] by quantity."""
    # Beside the spread of formulas no error could be seen.
    names = [name for name in pairs if name != "energy" or "relative energy" not in pairs]
    figure, panels = _panels(len(names))
    for axes, name in zip(panels, names, strict=True):
        misses, unit = np.abs(np.diff(pairs[name], axis=0)[0]), units[name]
        # Those that miss by most are always drawn.
        shown = np.argsort(-misses)[:: -(-len(misses) // MOST_POINTS)]
        shown = np.union1d(shown, np.argsort(-misses)[:200])
        axes.plot(*pairs[name][:, shown], ".", color=INK, markersize=3, alpha=0.5)
        axes.axline((pairs[name][0, 0],) * 2, slope=1, color="0.5", linewidth=0.8, zorder=0)
        axes.set(xlabel=f"Label ({unit})", ylabel=f"Prediction ({unit})")
        axes.set_title(f"{name.capitalize()}: MAE {misses.mean():.3g} {unit}", fontsize=11)
    figure.savefig(path, dpi=130)


def draw_learning(history: pd.DataFrame, path: Path) -> None:
    """The loss and the validation errors against epochs, with the weights that were kept."""
    titles = {
        "training_loss": "Training loss per atom",
        "energy_mae": "Validation energy MAE (eV)",
        "force_mae": "Validation force MAE (eV/Å)",
    }
    names = [name for name in titles if history[name].notna().any()]
    figure, panels = _panels(len(names))
    for axes, name in zip(panels, names, strict=True):
        axes.semilogy(history["epoch"], history[name].clip(lower=1e-9), ".-", color=INK)
        kept = history["epoch"][history["validation_loss"].idxmin()]
        axes.axvline(kept, color="0.5", linewidth=0.8, linestyle="--", label="weights kept")
        axes.set_xlabel("Epoch")
        axes.set_title(titles[name], fontsize=11)
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=130)


def _panels(n: int) -> tuple[Any, Any]:
    # It takes half a second to import, and most evaluations draw nothing.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.2 * n, 4.0), layout="constrained")
    return figure, figure.subplots(1, n, squeeze=False)[0]
