"""Both bridges against ASE, in one suite (pitfall 20)."""

import io
import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import openmm
import pytest
import torch
from ase import Atoms
from openmm import app, unit

from nnpot import InputError
from nnpot.chemistry.graph import Graph
from nnpot.runtime import programs
from nnpot.runtime.batch import Response
from nnpot.runtime.engine import Binding
from nnpot_ase import NNPotCalculator
from nnpot_openmm import create_force, create_mixed_system, create_system
from nnpot_openmm.region import find_region
from nnpot_openmm.scripted import scripted_region
from samples import ASPIRIN, assert_close, exact, molecule, water_cell

# Written out, so that a wrong constant in nnpot.units cannot cancel.
KJ_PER_MOL = 96.485332
HAS_TORCHFORCE = bool(find_spec("openmmtorch") or os.environ.get("NNPOT_REQUIRE_TORCHFORCE"))
TORCHFORCE = [pytest.mark.torchforce, pytest.mark.skipif(not HAS_TORCHFORCE, reason="no plugin")]


@pytest.fixture(params=["python", pytest.param("torch", marks=TORCHFORCE)])
def bridge(request):
    return request.param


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


@pytest.mark.parametrize("smiles", [ASPIRIN, "C[NH3+]", "CC(=O)[O-]"])
def test_molecules_agree_with_ase(bridge, model, smiles):
    """Pitfalls 1, 2, 3 and 28: the charge comes from the bonds, and the references are left out."""
    system = create_system(topology_of(molecule(smiles)), model=model, bridge=bridge)
    context = context_of(system, "CPU")
    for seed in range(3):
        assert_like_ase(context, molecule(smiles, 0.05, seed), model, 1e-4)


def test_cells_agree_with_ase_as_they_shrink_and_unwrap(bridge, trained):
    """Pitfalls 1, 5 and 6."""
    atoms = water_cell()
    context = context_of(create_system(topology_of(atoms), bridge=bridge, dtype="float64"))
    # 1e-8 of the energy would be tighter than the eight digits of KJ_PER_MOL.
    assert_like_ase(context, atoms, trained, 1e-6)
    atoms.positions += np.random.default_rng(0).integers(-20, 21, (24, 3)) @ atoms.cell
    assert_like_ase(context, atoms, trained, 1e-6)
    atoms.set_cell(0.97 * atoms.cell, scale_atoms=True)
    context.setPeriodicBoxVectors(*atoms.cell.array / 10)
    assert_like_ase(context, atoms, trained, 1e-6)


def test_forces_are_the_slope_in_openmms_own_units(bridge):
    """Pitfall 1."""
    atoms = molecule("CO")
    context = context_of(create_system(topology_of(atoms), bridge=bridge, dtype="float64"))
    step = np.random.default_rng(0).normal(0, 1e-5, (6, 3))
    ahead, behind = (in_ev(context, atoms.positions + sign * step)[0] for sign in (1, -1))
    assert_close((behind - ahead) / 2, (in_ev(context, atoms.positions)[1] * step).sum(), 1e-10)


def test_a_spring_gives_the_value_worked_by_hand(monkeypatch):
    """Pitfall 1: 2 Å on a spring of 1 eV/Å² is 2 eV, or 192.97 kJ/mol, and 1929.7 kJ/mol/nm."""

    def spring(self, positions):
        vector = positions[1] - positions[0]
        return Response(np.array([vector @ vector / 2]), np.array([vector, -vector]), np.zeros(2))

    monkeypatch.setattr(Binding, "__call__", spring)
    context = context_of(create_system(topology_of(molecule("[H][H]")), bridge="python"))
    context.setPositions([(0, 0, 0), (0.2, 0, 0)])
    state = context.getState(energy=True, forces=True)
    assert_close(state.getPotentialEnergy()._value, 192.97, 0.01)
    assert_close(state.getForces(asNumpy=True)._value[0], [1929.7, 0, 0], 0.1)


def test_dynamics_conserves_energy_and_ends_where_ase_agrees(bridge, trained):
    atoms = molecule(ASPIRIN, 0.01)
    context = context_of(create_system(topology_of(atoms), bridge=bridge))
    context.setPositions(atoms.positions / 10)
    context.setVelocitiesToTemperature(300, 1)
    totals = []
    for _ in range(10):
        context.getIntegrator().step(20)
        state = context.getState(energy=True, positions=True)
        totals.append((state.getPotentialEnergy() + state.getKineticEnergy())._value)
    assert np.ptp(totals) < 1.5
    atoms.positions = 10 * state.getPositions(asNumpy=True)._value
    assert_like_ase(context, atoms, trained, 1e-4)


def test_a_subset_in_any_order_with_a_stated_charge(bridge):
    """Pitfall 28."""
    water, rest = molecule("O"), Atoms("Na", [(3, 3, 3)])
    system = openmm.System()
    for _ in range(4):
        system.addParticle(1.0)
    system.addForce(create_force(topology_of(rest + water), [3, 1, 2], charge=2, bridge=bridge))
    forces = in_ev(context_of(system), (rest + water).positions)[1]
    water.info["charge"] = 2
    assert_close(forces, np.r_[np.zeros((1, 3)), exact(water).get_forces()], 1e-4)


def test_a_saved_system_loads_in_another_process(bridge, untrained, tmp_path):
    atoms = molecule("CO")
    untrained.save(tmp_path / "model")
    system = create_system(topology_of(atoms), model=tmp_path / "model", bridge=bridge)
    energy = in_ev(context_of(system), atoms.positions)[0]
    (tmp_path / "model").unlink()
    (tmp_path / "system.xml").write_text(openmm.XmlSerializer.serialize(system))
    script = f"""
import openmm{", torch, openmmtorch" if bridge == "torch" else ""}
system = openmm.XmlSerializer.deserialize(open("system.xml").read())
context = openmm.Context(system, openmm.VerletIntegrator(1))
context.setPositions({(atoms.positions / 10).tolist()})
print(context.getState(energy=True).getPotentialEnergy()._value)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert_close(float(output) / KJ_PER_MOL, energy, 1e-4)


def test_overlapping_atoms_stop_the_run(bridge):
    context = context_of(create_system(topology_of(molecule("O")), bridge=bridge))
    with pytest.raises(Exception, match="overlap"):
        in_ev(context, np.array([(0, 0, 0), (1, 0, 0), (1, 0, 0.01)]))


@pytest.mark.parametrize("periodic", [False, True])
def test_the_scripted_module_by_itself(trained, periodic):
    """It runs here on the newest torch, which the conda-forge plugin is not built for."""
    atoms = water_cell() if periodic else molecule("C[NH3+]")
    region = find_region(topology_of(atoms), np.arange(len(atoms)), trained, None)
    module = torch.jit.load(
        io.BytesIO(scripted_region(trained, region, "float32").save_to_buffer())
    )
    module = torch.jit.freeze(module.eval())
    box = [torch.tensor(atoms.cell.array / 10)] if periodic else []
    for scale in (1.0, 1.01, 1.2):
        atoms.positions *= scale
        forces = module(torch.tensor(atoms.positions / 10), *box)[1]
        assert forces.is_contiguous()
        assert_close(forces / 10 / KJ_PER_MOL, NNPotCalculator().get_forces(atoms), 2e-4)


@pytest.mark.parametrize(
    ("smiles", "options", "message"),
    [
        ("C[Si](C)(C)C", {}, "Atom 1 is Si.*H C N O"),
        ("CO", {"atoms": [0, 2, 3, 4]}, r"cut the bond between 0 \(MOL C\) and 1"),
        ("O", {"atoms": [0, 1, 1, 2]}, "twice"),
        ("O", {"atoms": [0, 1, 3]}, "no atom 3"),
        ("O", {"atoms": [0.5]}, "indices"),
        ("O", {"charge": 1}, "9 electrons"),
        ("O", {"bridge": "jax"}, "'torch' or 'python'"),
        ("[CH3+]", {}, "unclear"),
    ],
)
def test_bad_requests_are_refused_at_set_up(smiles, options, message):
    """Pitfall 30."""
    with pytest.raises(InputError, match=message):
        create_force(topology_of(molecule(smiles)), **options)


def test_formal_charges_count_and_a_placeholder_box_does_not():
    paraquat = molecule("C[n+]1ccc(cc1)-c1cc[n+](C)cc1")
    topology = topology_of(paraquat)
    topology.setUnitCellDimensions((0.1, 0.1, 0.1))
    for atom in topology.atoms():
        atom.formalCharge = 1 if atom.name == "N" else None
    context = context_of(create_system(topology, bridge="python"))
    assert_close(in_ev(context, paraquat.positions)[1], exact(paraquat).get_forces(), 1e-4)


def test_a_broken_plugin_gives_advice(tmp_path, monkeypatch, caplog):
    """Pitfall 35."""
    (tmp_path / "openmmtorch.py").write_text("raise ImportError('libtorch.so: undefined symbol')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "openmmtorch", raising=False)
    programs.say_once.cache_clear()
    topology = topology_of(molecule("O"))
    with pytest.raises(InputError, match=r"undefined symbol.*conda-forge"):
        create_force(topology, bridge="torch")
    assert isinstance(create_force(topology), openmm.PythonForce)
    assert "conda-forge" in caplog.text


@pytest.mark.torchforce
def test_auto_takes_torchforce_where_it_is_installed():
    name = type(create_force(topology_of(molecule("O")))).__name__
    assert name == ("TorchForce" if HAS_TORCHFORCE else "PythonForce")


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
    topology, system, positions = classical_water
    pure = create_system(topology, bridge="python")
    for atoms, expected in (([], system), (range(len(positions)), pure)):
        mixed = create_mixed_system(topology, system, atoms, bridge="python")
        actual, wanted = (in_ev(context_of(s), positions) for s in (mixed, expected))
        assert_close(actual[0], wanted[0], 1e-6)
        assert_close(actual[1], wanted[1], 1e-6)
