"""Whole OpenMM Systems: all neural, or a neural region in classical surroundings."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import openmm
import torch
from openmm import app

from nnpot.chemistry.electrons import agreed_charge
from nnpot.chemistry.graph import Graph
from nnpot.errors import InputError
from nnpot.external.lookup import AnyEngine, AnyModel, open_engine
from nnpot.models.model import Model
from nnpot.runtime.region import Region
from nnpot_openmm.embedding import classical_charge, companions, without_region
from nnpot_openmm.forces import Bridge, create_force, region_force
from nnpot_openmm.topologies import graph_of, is_periodic, particle_indices, region_of

MAX_MIXED_ATOMS = 2000
"""Every pair of neural atoms needs an exception in the classical forces."""


def create_system(
    topology: app.Topology,
    *,
    model: AnyModel = None,
    charge: int | None = None,
    bridge: Bridge = "auto",
    device: str | torch.device = "auto",
    dtype: str | torch.dtype = "float32",
) -> openmm.System:
    """A System whose only energy is the model's. The options are those of `create_force`."""
    force = create_force(
        topology, model=model, charge=charge, bridge=bridge, device=device, dtype=dtype
    )
    system = openmm.System()
    for atom in topology.atoms():
        system.addParticle(atom.element.mass)
    if is_periodic(topology):
        system.setDefaultPeriodicBoxVectors(*topology.getPeriodicBoxVectors())
    system.addForce(force)
    return system


def create_mixed_system(
    topology: app.Topology,
    mm_system: openmm.System,
    ml_atoms: Iterable[int],
    *,
    model: AnyModel = None,
    charge: int | None = None,
    bridge: Bridge = "auto",
    device: str | torch.device = "auto",
    dtype: str | torch.dtype = "float32",
) -> openmm.System:
    """A copy of `mm_system` in which the model gives the energy within `ml_atoms`.

    The embedding is mechanical: those atoms meet the others through their classical charges and
    Lennard-Jones terms. A cut bond gets a link hydrogen, which is no particle of the System. The
    options are those of `create_force`; the default charge of whole molecules is the sum of their
    classical ones.
    """
    indices = particle_indices(topology, ml_atoms)
    check_sizes(topology, mm_system)
    if not len(indices):
        return openmm.XmlSerializer.clone(mm_system)
    engine = open_engine(model, device=device, dtype=dtype)
    region = embedded_region(topology, mm_system, indices, engine.model, charge)
    xml = openmm.XmlSerializer.serialize(mm_system)
    periodic = mm_system.usesPeriodicBoundaryConditions()
    return mixed(xml, graph_of(topology), region, periodic, engine, bridge)


def check_sizes(topology: app.Topology, system: openmm.System) -> None:
    """Refuse a System and a topology that do not belong together."""
    if system.getNumParticles() != topology.getNumAtoms():
        raise InputError(
            f"The System has {system.getNumParticles()} particles and the topology "
            f"{topology.getNumAtoms()}. Give the topology that the System was made from."
        )


def embedded_region(
    topology: app.Topology,
    system: openmm.System,
    indices: np.ndarray,
    model: Model | None,
    charge: int | None,
) -> Region:
    """The region of these particles, whose charge must agree with the classical System's."""
    if MAX_MIXED_ATOMS < len(indices) < topology.getNumAtoms():
        raise InputError(
            f"{len(indices):,} atoms are over the limit of {MAX_MIXED_ATOMS:,}. Choose fewer."
        )
    is_cut = len(graph_of(topology).bonds_leaving(indices))
    classical = None if is_cut else classical_charge(system, indices.tolist())
    charge = agreed_charge({"charge": charge, "the sum of its classical charges": classical})
    return region_of(topology, indices, model, charge)


def mixed(
    xml: str, whole: Graph, region: Region, periodic: bool, engine: AnyEngine, bridge: Bridge
) -> openmm.System:
    """`create_mixed_system`, from the classical System's XML and a region that has been checked."""
    periodic = periodic and region.sees_images(len(whole.numbers))
    system = without_region(xml, whole, region, periodic)
    system.addForce(region_force(region, periodic, engine, bridge))
    if len(region.atoms) < len(whole.numbers):
        for force in companions(region, engine.model, periodic):
            system.addForce(force)
    return system
