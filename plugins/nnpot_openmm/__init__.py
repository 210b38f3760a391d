"""nnpot in OpenMM. Energies leave out the element references, which OpenMM could not resolve."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nnpot.lazy import lazy_names

if TYPE_CHECKING:
    from nnpot_openmm.forces import create_force
    from nnpot_openmm.reporter import AnalysisReporter
    from nnpot_openmm.systems import create_mixed_system, create_system

__all__ = ["AnalysisReporter", "create_force", "create_mixed_system", "create_system"]
# Every import of OpenMM-ML loads this package's entry point, and must not wait for torch.
__getattr__, __dir__ = lazy_names(
    __name__,
    AnalysisReporter="reporter",
    create_force="forces",
    create_mixed_system="systems",
    create_system="systems",
)
