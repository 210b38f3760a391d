"""nnpot's forces in the Systems that OpenMM-ML builds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import openmm
import torch
from openmm import app
from openmmml.mlpotential import MLPotentialImpl

from nnpot.external.lookup import AnyModel, open_engine
from nnpot_openmm.embedding import companions
from nnpot_openmm.forces import Bridge, region_force
from nnpot_openmm.systems import embedded_region
from nnpot_openmm.topologies import graph_of, is_periodic, particle_indices


class Implementation(MLPotentialImpl):
    """Options go to ``MLPotential`` or to its methods, and those of a method come first."""

    def __init__(self, **options: Any) -> None:
        self._options = options

    def getMLLongRange(self) -> bool:
        """The model has a cutoff, so PME keeps the interactions with periodic images."""
        return False

    def addForces(
        self,
        topology: app.Topology,
        system: openmm.System,
        atoms: Iterable[int] | None,
        forceGroup: int,
        **options: Any,
    ) -> None:
        """See OpenMM-ML."""
        options.pop("linkAtomDistances", None)
        for force in _forces(topology, system, atoms, **self._options | options):
            force.setForceGroup(forceGroup)
            system.addForce(force)


def _forces(
    topology: app.Topology,
    system: openmm.System,
    atoms: Iterable[int] | None,
    *,
    model: AnyModel = None,
    charge: int | None = None,
    bridge: Bridge = "auto",
    device: str | torch.device = "auto",
    dtype: str | torch.dtype = "float32",
) -> list[openmm.Force]:
    engine, whole = open_engine(model, device=device, dtype=dtype), graph_of(topology)
    indices = particle_indices(topology, atoms)
    # OpenMM-ML has put a hydrogen on each cut bond, as a virtual site after all other particles.
    n_real = len(indices) - len(whole.bonds_leaving(indices))
    region = embedded_region(topology, system, indices[:n_real], engine.model, charge)
    piece = replace(region.piece, indices=indices, holders=np.zeros(0, dtype=int))
    region = replace(region, piece=piece)
    # For its switch, OpenMM-ML passes an empty System.
    boxed = (
        system.usesPeriodicBoundaryConditions() if system.getNumForces() else is_periodic(topology)
    )
    periodic = boxed and region.sees_images(len(whole.numbers))
    forces = [region_force(region, periodic, engine, bridge)]
    if len(indices) < len(whole.numbers):
        forces += companions(region, engine.model, periodic)
    return forces
