"""Whole OpenMM Systems: all neural, or a neural region in classical surroundings."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import combinations
from xml.etree import ElementTree

import openmm
import torch
from openmm import app, unit

from nnpot.chemistry.electrons import agreed_charge
from nnpot.errors import InputError
from nnpot.models.storage import ModelLike, resolve
from nnpot_openmm.forces import Bridge, create_force, region_force
from nnpot_openmm.region import find_region, is_periodic, particle_indices

BONDED = (
    *("HarmonicBondForce", "HarmonicAngleForce", "PeriodicTorsionForce", "RBTorsionForce"),
    *("CMAPTorsionForce", "CustomBondForce", "CustomAngleForce", "CustomTorsionForce"),
)
UNSUPPORTED = ("Amoeba", "Hippo", "Drude", "CustomCompoundBond", "CustomHbond", "ATM", "CustomCV")
"""Forces that hold interactions within a molecule which cannot be taken out."""
MAX_MIXED_ATOMS = 2000
"""Every pair of neural atoms needs an exception in the classical forces."""


def create_system(
    topology: app.Topology,
    *,
    model: ModelLike = None,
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
    model: ModelLike = None,
    charge: int | None = None,
    bridge: Bridge = "auto",
    device: str | torch.device = "auto",
    dtype: str | torch.dtype = "float32",
) -> openmm.System:
    """A copy of `mm_system` in which the model gives the energy within whole molecules `ml_atoms`.

    The embedding is mechanical: those atoms meet the others through their classical charges and
    Lennard-Jones terms. The options are those of `create_force`; the default charge is the sum of
    the classical ones.
    """
    if mm_system.getNumParticles() != topology.getNumAtoms():
        raise InputError(
            f"The System has {mm_system.getNumParticles()} particles and the topology "
            f"{topology.getNumAtoms()}. Give the topology that the System was made from."
        )
    indices, model = particle_indices(topology, ml_atoms), resolve(model)
    chosen, everything = set(indices.tolist()), len(indices) == topology.getNumAtoms()
    if len(indices) > MAX_MIXED_ATOMS and not everything:
        raise InputError(
            f"{len(indices):,} atoms are over the limit of {MAX_MIXED_ATOMS:,}. Choose fewer."
        )
    if not chosen:
        return openmm.XmlSerializer.clone(mm_system)
    classical = _classical_charge(mm_system, indices.tolist())
    charge = agreed_charge({"charge": charge, "the sum of its classical charges": classical})
    region = find_region(topology, indices, model, charge)
    # One molecule meets its periodic images classically, as it meets all other molecules.
    periodic = mm_system.usesPeriodicBoundaryConditions()
    periodic = periodic and (everything or len(region.graph.fragments) > 1)

    system = _without_bonded_terms(mm_system, chosen)
    for index in reversed(range(system.getNumForces())):
        force = system.getForce(index)
        if isinstance(force, openmm.NonbondedForce | openmm.CustomNonbondedForce):
            if everything:
                system.removeForce(index)
            else:
                _exclude(force, indices.tolist(), periodic)
    system.addForce(region_force(region, periodic, model, bridge, device, dtype))
    if not everything:
        # Bonds of no strength, so that barostats and wrapping keep each molecule together.
        links = openmm.HarmonicBondForce()
        for first, second in indices[region.graph.bonds].tolist():
            links.addBond(first, second, 0.1, 0.0)
        system.addForce(links)
    return system


def _classical_charge(system: openmm.System, indices: list[int]) -> int | None:
    """None unless the atoms have charges that add up to a whole number."""
    for force in system.getForces():
        if isinstance(force, openmm.NonbondedForce):
            charges = [force.getParticleParameters(k)[0] / unit.elementary_charge for k in indices]
            if any(charges) and abs(sum(charges) - round(sum(charges))) < 0.05:
                return round(sum(charges))
    return None


def _without_bonded_terms(system: openmm.System, chosen: set[int]) -> openmm.System:
    """A copy with no constraint or bonded term among `chosen`. Only its XML can lose terms."""
    root = ElementTree.fromstring(openmm.XmlSerializer.serialize(system))
    lists = root.findall("Constraints")
    for force in root.findall("Forces/Force"):
        if force.attrib["type"].startswith(UNSUPPORTED):
            raise InputError(
                f"The System's {force.attrib['type']} cannot be switched off for the neural atoms. "
                "Use a fixed-charge force field, and add any restraints afterwards."
            )
        if force.attrib["type"] in BONDED:
            lists += [part for part in force if part.tag in ("Bonds", "Angles", "Torsions")]

    def is_inside(term: ElementTree.Element) -> bool:
        ends = (value for key, value in term.items() if re.fullmatch("[pab][1-4]", key))
        return chosen.issuperset(int(end) for end in ends)

    for terms in lists:
        terms[:] = [term for term in terms if not is_inside(term)]
    return openmm.XmlSerializer.deserialize(ElementTree.tostring(root, encoding="unicode"))


def _exclude(force: openmm.Force, indices: list[int], periodic: bool) -> None:
    pairs = combinations(indices, 2)
    if isinstance(force, openmm.NonbondedForce):
        for first, second in pairs:
            force.addException(first, second, 0.0, 1.0, 0.0, True)
        if periodic:
            force.setExceptionsUsePeriodicBoundaryConditions(True)
    else:
        known = {
            tuple(sorted(force.getExclusionParticles(k))) for k in range(force.getNumExclusions())
        }
        for pair in pairs:
            if pair not in known:
                force.addExclusion(*pair)
