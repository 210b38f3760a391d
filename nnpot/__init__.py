"""A fast neural potential that ranks rings and binding sites, and explains itself."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nnpot.errors import InputError, ModelFileError, NNPotError, SimulationError

if TYPE_CHECKING:
    from nnpot.analysis.explanation import Explanation, explain
    from nnpot.analysis.pipeline import analyze
    from nnpot.analysis.ranking import rank
    from nnpot.analysis.results import Analysis
    from nnpot.models.model import Model
    from nnpot.models.storage import load

__all__ = [
    "Analysis",
    "Explanation",
    "InputError",
    "Model",
    "ModelFileError",
    "NNPotError",
    "SimulationError",
    "analyze",
    "explain",
    "load",
    "rank",
]
# Imported on first use, so that the command line answers before torch has loaded.
_HOMES = {
    "analyze": "analysis.pipeline",
    "Analysis": "analysis.results",
    "explain": "analysis.explanation",
    "Explanation": "analysis.explanation",
    "rank": "analysis.ranking",
    "Model": "models.model",
    "load": "models.storage",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nnpot' has no attribute {name!r}")
    return getattr(import_module(f"nnpot.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
