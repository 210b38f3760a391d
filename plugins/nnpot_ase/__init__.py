"""nnpot in ASE."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nnpot.lazy import lazy_names

if TYPE_CHECKING:
    from nnpot_ase.calculator import NNPotCalculator
    from nnpot_ase.observer import AnalysisObserver

__all__ = ["AnalysisObserver", "NNPotCalculator"]
# A calculator does not wait for the libraries of the analysis.
__getattr__, __dir__ = lazy_names(
    __name__, AnalysisObserver="observer", NNPotCalculator="calculator"
)
