"""A neural region among classical atoms, against hand-made sums and against OpenMM-ML."""

import numpy as np
import openmm
import pytest
from ase import Atoms
from openmm import app, unit

from mm import context_of, in_ev, solute_of, topology_of, whole_peptide
from nnpot import InputError
from nnpot_openmm import create_force, create_mixed_system, create_system
from samples import assert_close, exact, molecule


@pytest.fixture(scope="module")
def classical_water():
    field, modeller = app.ForceField("tip3p.xml"), app.Modeller(app.Topology(), [])
    modeller.addSolvent(field, boxSize=(1.3, 1.3, 1.3))
    system = field.createSystem(modeller.topology, app.PME, nonbondedCutoff=0.6)
    return modeller.topology, system, np.array(modeller.positions.value_in_unit(unit.angstrom))


def test_a_mixed_system_swaps_only_the_inner_energy(bridge, classical_water):
    topology, rigid, positions = classical_water
    flexible = app.ForceField("tip3p.xml").createSystem(
        topology, app.PME, nonbondedCutoff=0.6, rigidWater=False
    )
    assert create_mixed_system(topology, rigid, [5, 3, 4], bridge=bridge).getNumConstraints() == (
        rigid.getNumConstraints() - 3
    )
    mixed = create_mixed_system(topology, flexible, [5, 3, 4], bridge=bridge)
    positions = positions + np.random.default_rng(0).normal(0, 0.03, positions.shape)
    change = in_ev(context_of(mixed), positions)[1] - in_ev(context_of(flexible), positions)[1]

    alone = app.Modeller(topology, positions * unit.angstrom)
    alone.delete([residue for residue in topology.residues() if residue.index != 1])
    inner = app.ForceField("tip3p.xml").createSystem(alone.topology, rigidWater=False)
    expected = np.zeros_like(change)
    expected[3:6] = exact(Atoms("OHH", positions[3:6])).get_forces()
    expected[3:6] -= in_ev(context_of(inner), positions[3:6])[1]
    assert_close(change, expected, 1e-4)


def test_a_charge_that_the_force_field_contradicts(classical_water):
    with pytest.raises(InputError, match=r"classical charges is \+0"):
        create_mixed_system(*classical_water[:2], [0, 1, 2], charge=2)


def test_choosing_no_atom_or_every_atom(classical_water):
    """Pitfall 15."""
    topology, system, positions = classical_water
    pure = create_system(topology, bridge="python")
    for atoms, expected in (([], system), (range(len(positions)), pure)):
        mixed = create_mixed_system(topology, system, atoms, bridge="python")
        actual, wanted = (in_ev(context_of(s), positions) for s in (mixed, expected))
        assert_close(actual[0], wanted[0], 1e-6)
        assert_close(actual[1], wanted[1], 1e-6)


@pytest.fixture(scope="module")
def peptide():
    """In water under PME, with the peptide's atoms."""
    modeller, _ = whole_peptide()
    # OpenMM-ML takes no virtual sites.
    modeller.delete([atom for atom in modeller.topology.atoms() if atom.element is None])
    field = app.ForceField("amber14/protein.ff14SB.xml", "amber14/tip3p.xml")
    topology = modeller.topology
    # OpenMM-ML excludes each pair's nearest image, and its switch ignores the cutoff. Neither
    # matters if half the box, and the cutoff, are wider than the peptide.
    topology.setUnitCellDimensions((3, 3, 3))
    system = field.createSystem(topology, app.PME, nonbondedCutoff=1.3, constraints=app.HBonds)
    positions = np.array(modeller.positions.value_in_unit(unit.angstrom))
    return topology, system, positions, solute_of(topology)


def side_chain(solute):
    backbone = ("N", "H", "CA", "HA", "C", "O")
    return [a.index for a in solute if a.residue.name == "TYR" and a.name not in backbone]


def test_the_order_of_the_chosen_atoms_changes_nothing(bridge, peptide):
    """Pitfall 12."""
    topology, system, positions, solute = peptide
    atoms = side_chain(solute)
    first, second = (
        in_ev(context_of(create_mixed_system(topology, system, order, bridge=bridge)), positions)
        for order in (atoms, iter(np.random.default_rng(0).permutation(atoms)))
    )
    assert_close(first[0], second[0], 1e-6)
    assert_close(first[1], second[1], 1e-5)


def test_a_link_hydrogen_has_true_forces_and_no_net_force_or_torque(bridge):
    """Pitfall 13."""
    atoms, chosen = molecule("CCCO", 0.05), [2, 3, 9, 10, 11]
    system = openmm.System()
    for mass in atoms.get_masses():
        system.addParticle(mass)
    system.addForce(create_force(topology_of(atoms), chosen, bridge=bridge, dtype="float64"))
    context = context_of(system)
    energy, forces = in_ev(context, atoms.positions)

    bond = atoms.positions[1] - atoms.positions[2]
    methanol = atoms[chosen] + Atoms("H", [atoms.positions[2] + 1.09 * bond / np.linalg.norm(bond)])
    methanol = exact(methanol)
    references = methanol.calc.engine.references(methanol.numbers)
    assert_close(energy, methanol.get_potential_energy() - references, 1e-6)
    assert np.flatnonzero(forces.any(axis=1)).tolist() == [1, *chosen]
    assert_close([forces.sum(0), np.cross(atoms.positions, forces).sum(0)], np.zeros((2, 3)), 1e-8)
    for atom, axis in np.ndindex(2, 3):
        step = np.zeros_like(forces)
        step[1 + atom, axis] = 1e-5
        ahead, behind = (in_ev(context, atoms.positions + sign * step)[0] for sign in (1, -1))
        assert_close((behind - ahead) / 2e-5, forces[1 + atom, axis], 1e-6)


def test_constraints_go_inside_the_region_and_molecules_stay_whole(peptide):
    """Pitfalls 11 and 14."""
    topology, system, _, solute = peptide
    atoms = side_chain(solute)
    mixed = create_mixed_system(topology, system, atoms, bridge="python")
    before, after = (
        {tuple(own.getConstraintParameters(k)[:2]) for k in range(own.getNumConstraints())}
        for own in (system, mixed)
    )
    assert after == {pair for pair in before if not set(pair) <= set(atoms)} != before
    assert mixed.getNumParticles() == system.getNumParticles()
    assert context_of(mixed).getMolecules() == context_of(system).getMolecules()


def test_the_input_system_is_left_alone(peptide):
    topology, system, _, solute = peptide
    before = openmm.XmlSerializer.serialize(system)
    create_mixed_system(topology, system, side_chain(solute), bridge="python")
    assert openmm.XmlSerializer.serialize(system) == before


def test_two_ions_beyond_the_cutoff_attract_once():
    """Pitfalls 15 and 16: under PME they feel what the force field alone would give them."""
    cation, anion = molecule("[NH4+]", 0), molecule("[Cl-]", 0)
    anion.positions += (13, 0, 0)
    atoms = cation + anion
    atoms.cell, atoms.pbc = [40] * 3, True
    system, pme = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*atoms.cell.array / 10)
    pme.setNonbondedMethod(pme.PME)
    for charge in (1, 0, 0, 0, 0, -1, 0):
        system.addParticle(1.0)
        pme.addParticle(charge, 0.1, 0)
    system.addForce(pme)
    atoms += Atoms("Ar", [(0, 20, 0)])
    mixed = create_mixed_system(topology_of(atoms), system, range(6), bridge="python")
    pulls = [in_ev(context_of(own), atoms.positions)[1][5] for own in (system, mixed)]
    assert pulls[0][0] < -0.05
    assert_close(pulls[1], pulls[0], 1e-4)


def test_a_charge_outside_the_models_range(classical_water):
    """Pitfall 16."""
    topology, system, _ = classical_water
    charged = openmm.XmlSerializer.clone(system)
    (force,) = (f for f in charged.getForces() if isinstance(f, openmm.NonbondedForce))
    force.setParticleParameters(0, 4 - 0.834, 0.3, 0.6)
    with pytest.raises(InputError, match=r"\+4, and this model was trained on"):
        create_mixed_system(topology, charged, [0, 1, 2])


@pytest.fixture(scope="module")
def potential():
    return pytest.importorskip("openmmml").MLPotential("nnpot", bridge="python")


def test_openmm_mls_pure_system(potential):
    atoms = molecule("CC(=O)[O-]")
    context = context_of(potential.createSystem(topology_of(atoms)))
    assert_close(in_ev(context, atoms.positions)[1], exact(atoms).get_forces(), 1e-4)
    with pytest.raises(TypeError, match="chrage"):
        potential.createSystem(topology_of(atoms), chrage=-1)


@pytest.mark.parametrize("part", ["peptide", "peptide and ion", "side chain", "residue"])
def test_openmm_ml_agrees_and_switches(potential, peptide, part):
    """Pitfalls 13, 14 and 15."""
    topology, system, positions, solute = peptide
    atoms = {
        "peptide": [atom.index for atom in solute],
        "peptide and ion": [
            a.index for a in topology.atoms() if a in solute or a.residue.name == "CL"
        ],
        "side chain": side_chain(solute),
        "residue": [atom.index for atom in solute if atom.residue.name == "TYR"],
    }[part]
    lengths = [
        (inner.index, outer.index, {"C": 0.109, "N": 0.104}[inner.element.symbol])
        for bond in topology.bonds()
        for inner, outer in (bond, bond[::-1])
        if inner.index in atoms and outer.index not in atoms
    ]

    def evaluated(own, **parameters):
        context = context_of(own)
        context.setPositions(
            np.r_[positions, np.zeros((own.getNumParticles() - len(positions), 3))] / 10
        )
        context.computeVirtualSites()
        for name, value in parameters.items():
            context.setParameter(name, value)
        energy, forces = in_ev(context)
        return np.r_[energy, forces[: len(positions)].ravel()]

    ours = evaluated(create_mixed_system(topology, system, atoms, bridge="python"))
    theirs = potential.createMixedSystem(topology, system, atoms, linkAtomDistances=lengths)
    assert_close(evaluated(theirs), ours, 1e-4)
    if part in ("peptide", "side chain"):
        switch = potential.createMixedSystem(
            topology, system, atoms, interpolate=True, linkAtomDistances=lengths
        )
        assert_close(evaluated(switch, lambda_interpolate=1), ours, 1e-4)
        assert_close(evaluated(switch, lambda_interpolate=0), evaluated(system), 1e-4)
