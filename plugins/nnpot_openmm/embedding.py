"""Making room for a neural region in a classical System, and the terms that go with it."""

from __future__ import annotations

import re
from itertools import combinations
from xml.etree import ElementTree

import openmm
from openmm import unit

from nnpot.chemistry.graph import Graph
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.runtime.region import Region
from nnpot.units import ANGSTROM_PER_NM, COULOMB, KJ_PER_MOL_PER_EV

BONDED = (
    *("HarmonicBondForce", "HarmonicAngleForce", "PeriodicTorsionForce", "RBTorsionForce"),
    *("CMAPTorsionForce", "CustomBondForce", "CustomAngleForce", "CustomTorsionForce"),
)
UNSUPPORTED = ("Amoeba", "Hippo", "Drude", "CustomCompoundBond", "CustomHbond", "ATM", "CustomCV")
"""Forces that hold interactions within a molecule which cannot be taken out."""


def classical_charge(system: openmm.System, indices: list[int]) -> int | None:
    """None unless the atoms have charges that add up to a whole number."""
    for force in system.getForces():
        if isinstance(force, openmm.NonbondedForce):
            charges = [force.getParticleParameters(k)[0] / unit.elementary_charge for k in indices]
            if any(charges) and abs(sum(charges) - round(sum(charges))) < 0.05:
                return round(sum(charges))
    return None


def without_region(xml: str, whole: Graph, region: Region, periodic: bool) -> openmm.System:
    """The System of `xml` less every constraint and term that the model takes over."""
    system, atoms = _without_bonded_terms(xml, whole, region), region.atoms.tolist()
    for index in reversed(range(system.getNumForces())):
        force = system.getForce(index)
        if isinstance(force, openmm.NonbondedForce | openmm.CustomNonbondedForce):
            if len(atoms) == system.getNumParticles():
                system.removeForce(index)
            else:
                _exclude(force, atoms, periodic)
    return system


def companions(region: Region, model: Model | None, periodic: bool) -> list[openmm.Force]:
    """The forces that a region needs beside its own, among classical atoms."""
    # Bonds of no strength, so that barostats and wrapping keep each molecule together.
    together = openmm.HarmonicBondForce()
    for first, second in region.piece.indices[region.piece.graph.bonds].tolist():
        together.addBond(first, second, 0.1, 0.0)
    if model is None or len(ions := region.ions()) < 2:
        return [together]
    # The solvent screens two ions at any distance, so their own Coulomb force must not end at the
    # model's cutoff. This is Coulomb's law less the model's damped form of it.
    shape = model.network.shape
    if shape.family != "nnpot":
        raise InputError(
            f"A {shape.family} model has no Coulomb term, which the region's ions need among "
            "classical atoms. Use one of the family nnpot."
        )
    reach, power = shape.long_cutoff / ANGSTROM_PER_NM, shape.coulomb_order - 1
    rest = openmm.CustomBondForce(
        f"strength / {reach} * select(step(x - 1), 1 / x - 1 - 1 / {power}, -x^{power} / {power});"
        f"x = r / {reach}"
    )
    rest.addPerBondParameter("strength")
    rest.setUsesPeriodicBoundaryConditions(periodic)
    for first, second in combinations(ions, 2):
        strength = COULOMB * KJ_PER_MOL_PER_EV / ANGSTROM_PER_NM * ions[first] * ions[second]
        rest.addBond(first, second, [strength])
    return [together, rest]


def _without_bonded_terms(xml: str, whole: Graph, region: Region) -> openmm.System:
    """Only its XML lets a System lose terms."""
    root = ElementTree.fromstring(xml)
    lists = []
    for force in root.findall("Forces/Force"):
        if force.attrib["type"].startswith(UNSUPPORTED):
            raise InputError(
                f"The System's {force.attrib['type']} cannot be switched off for the neural atoms. "
                "Use a fixed-charge force field, and add any restraints afterwards."
            )
        if force.attrib["type"] in BONDED:
            lists += [part for part in force if part.tag in ("Bonds", "Angles", "Torsions")]
    chosen, reached = set(region.atoms.tolist()), set(region.piece.indices.tolist())

    def is_inside(term: ElementTree.Element) -> bool:
        """A link hydrogen gives its atom a direction, so only the cut bond itself is left."""
        ends = {int(value) for key, value in term.items() if re.fullmatch("[pab][1-4]", key)}
        if not ends <= reached:
            return False
        outer = ends - chosen
        if len(ends) == 2 and outer:
            return term.tag != "Constraint" and not _are_bonded(whole, ends) and len(outer) == 1
        return not _are_bonded(whole, outer)

    for terms in (*lists, *root.findall("Constraints")):
        terms[:] = [term for term in terms if not is_inside(term)]
    return openmm.XmlSerializer.deserialize(ElementTree.tostring(root, encoding="unicode"))


def _are_bonded(whole: Graph, atoms: set[int]) -> bool:
    return any(atoms.intersection(whole.neighbours[atom]) for atom in atoms)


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
