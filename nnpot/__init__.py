"""A fast neural potential that ranks rings and binding sites, and explains itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nnpot.errors import InputError, ModelFileError, NNPotError, SimulationError
from nnpot.lazy import lazy_names

if TYPE_CHECKING:
    from nnpot.analysis.many import Replica, relax, replicas
    from nnpot.analysis.ranking import rank
    from nnpot.external.modules import TorchModel
    from nnpot.models.model import Model
    from nnpot.models.storage import load
    from nnpot.report.results import Analysis, Explanation, analyze, explain, load_analysis
    from nnpot.simulation.export import export
    from nnpot.simulation.job import Run, md
    from nnpot.training.data.reading import read_data
    from nnpot.training.own.calls import CrossValidation, check_data, cross_validate, train
    from nnpot.training.own.evaluation import Evaluation, evaluate
    from nnpot.training.own.job import Trained

__all__ = [
    "Analysis",
    "CrossValidation",
    "Evaluation",
    "Explanation",
    "InputError",
    "Model",
    "ModelFileError",
    "NNPotError",
    "Replica",
    "Run",
    "SimulationError",
    "TorchModel",
    "Trained",
    "analyze",
    "check_data",
    "cross_validate",
    "evaluate",
    "explain",
    "export",
    "load",
    "load_analysis",
    "md",
    "rank",
    "read_data",
    "relax",
    "replicas",
    "train",
]
# Imported on first use, so that the command line answers before torch has loaded.
__getattr__, __dir__ = lazy_names(
    __name__,
    analyze="report.results",
    Analysis="report.results",
    load_analysis="report.results",
    explain="report.results",
    Explanation="report.results",
    rank="analysis.ranking",
    relax="analysis.many",
    replicas="analysis.many",
    Replica="analysis.many",
    Model="models.model",
    load="models.storage",
    TorchModel="external.modules",
    md="simulation.job",
    Run="simulation.job",
    export="simulation.export",
    check_data="training.own.calls",
    read_data="training.data.reading",
    evaluate="training.own.evaluation",
    Evaluation="training.own.evaluation",
    train="training.own.calls",
    Trained="training.own.job",
    cross_validate="training.own.calls",
    CrossValidation="training.own.calls",
)
