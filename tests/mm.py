"""OpenMM objects, and their results in ASE's units."""

import os
from importlib.util import find_spec

import mdtraj
import numpy as np
import openmm
import pytest
from openmm import app, unit

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.whole import Unwrapper
from samples import PEPTIDE, assert_close, exact

# Written out, so that a wrong constant in nnpot.units cannot cancel.
KJ_PER_MOL = 96.485332
HAS_TORCHFORCE = bool(find_spec("openmmtorch") or os.environ.get("NNPOT_REQUIRE_TORCHFORCE"))
TORCHFORCE = [pytest.mark.torchforce, pytest.mark.skipif(not HAS_TORCHFORCE, reason="no plugin")]


def topology_of(atoms):
    topology, graph = app.Topology(), Graph.from_atoms(atoms)
    residue = topology.addResidue("MOL", topology.addChain())
    added = [topology.addAtom(a.symbol, app.Element.getBySymbol(a.symbol), residue) for a in atoms]
    for first, second in graph.bonds:
        topology.addBond(added[first], added[second])
    if atoms.pbc.any():
        topology.setPeriodicBoxVectors([openmm.Vec3(*row) for row in atoms.cell.array / 10])
    return topology


def context_of(system, platform="Reference", integrator=None):
    integrator = integrator or openmm.VerletIntegrator(0.0005)
    return openmm.Context(system, integrator, openmm.Platform.getPlatformByName(platform))


def in_ev(context, positions=None):
    """The energy and forces in ASE's units, at positions in Å."""
    if positions is not None:
        context.setPositions(positions / 10)
    state = context.getState(energy=True, forces=True)
    forces = state.getForces(asNumpy=True).value_in_unit(unit.kilojoule_per_mole / unit.angstrom)
    energy = state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole)
    return energy / KJ_PER_MOL, forces / KJ_PER_MOL


def assert_like_ase(context, atoms, model, tolerance):
    energy, forces = in_ev(context, atoms.positions)
    atoms = exact(atoms, model)
    interaction = atoms.get_potential_energy() - model.reference_energies(atoms.numbers).sum()
    assert_close(energy, interaction, tolerance)
    assert_close(forces, atoms.get_forces(), tolerance)


def whole_peptide():
    """The sample's first frame, with its molecules joined, and its force field."""
    pdb, frame = app.PDBFile(str(PEPTIDE["top"])), mdtraj.load(PEPTIDE["top"])
    bonds = sorted((a.index, b.index) for a, b in pdb.topology.bonds())
    bonds += [(a.index - 3, a.index) for a in pdb.topology.atoms() if a.element is None]
    graph = Graph(np.ones(frame.n_atoms), np.array(bonds))
    cells, pbc = 10.0 * frame.unitcell_vectors, np.ones(3, dtype=bool)
    (positions,) = Unwrapper(graph)(10.0 * frame.xyz.astype(float), cells, pbc)
    modeller = app.Modeller(
        pdb.topology, [openmm.Vec3(*row) for row in positions / 10] * unit.nanometer
    )
    return modeller, app.ForceField("amber14/protein.ff14SB.xml", "amber14/tip4pew.xml")


def solute_of(topology):
    return [atom for atom in topology.atoms() if atom.residue.name in ("GLY", "TYR", "SER")]
