"""The entry point that makes ``MLPotential("nnpot")`` work in OpenMM-ML."""

from __future__ import annotations

from typing import Any


class Factory:
    """OpenMM-ML makes one while it is still being imported, so all imports wait for a call."""

    def createImpl(self, name: str, **options: Any) -> Any:
        """The options are those of `nnpot_openmm.create_force`."""
        from nnpot_openmm.ml_forces import Implementation

        return Implementation(**options)
