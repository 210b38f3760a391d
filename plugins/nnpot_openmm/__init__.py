"""nnpot in OpenMM. Energies leave out the element references, which OpenMM could not resolve."""

from nnpot_openmm.forces import create_force
from nnpot_openmm.systems import create_mixed_system, create_system

__all__ = ["create_force", "create_mixed_system", "create_system"]
