"""Both bridges against ASE, in one suite (pitfall 20)."""

import io
import subprocess
import sys

import numpy as np
import openmm
import pytest
import torch
from ase import Atoms

from mm import HAS_TORCHFORCE, KJ_PER_MOL, assert_like_ase, context_of, in_ev, topology_of
from nnpot import InputError
from nnpot.external.export import scripted_region
from nnpot.runtime import jit, programs
from nnpot.runtime.batch import Response
from nnpot.runtime.engine import Binding, Engine
from nnpot_ase import NNPotCalculator
from nnpot_openmm import create_force, create_system
from nnpot_openmm.callback import Callback
from nnpot_openmm.topologies import region_of
from samples import ASPIRIN, assert_close, exact, molecule, water_cell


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

    def spring(self, positions, cell):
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
    region = region_of(topology_of(atoms), np.arange(len(atoms)), trained, None)
    module = jit.load(io.BytesIO(scripted_region(Engine(trained), region).save_to_buffer()))
    module = torch.jit._freeze.freeze(module.eval())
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
        ("CO", {"atoms": [0, 1, 2, 3, 4]}, r"between 1 \(MOL O\) and 5 .* terminal"),
        ("C=C", {"atoms": [0, 2, 3]}, "multiple bond"),
        ("C1CC1", {"atoms": [0, 1, 3, 4, 5, 6]}, "same atom"),
        ("c1cc[nH]c1", {"atoms": [0, 1, 2, 4, 5, 6, 7, 9]}, "conjugated ring|same atom"),
        ("c1c[nH][nH]c1=O", {"atoms": [2, 3, 8, 9]}, "conjugated ring"),
        ("O", {"atoms": [0, 1, 1, 2]}, "twice"),
        ("O", {"atoms": [0, 1, 3]}, "no atom 3"),
        ("O", {"atoms": [0.5]}, "indices"),
        ("O", {"charge": 1}, "9 electrons"),
        ("O", {"bridge": "jax"}, "'graph' or 'python'"),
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


def test_the_minimiser_survives_its_own_wild_steps(bridge):
    """On these starts its first trial step puts a hydrogen onto its carbon."""
    for smiles, seed in ((ASPIRIN, 0), (ASPIRIN, 3), ("c1ccccc1C", 1)):
        topology, atoms = topology_of(molecule(smiles)), molecule(smiles, 0.08, seed)
        context = context_of(create_system(topology, bridge=bridge))
        before = in_ev(context, atoms.positions)[0]
        openmm.LocalEnergyMinimizer.minimize(context, 10, 15)
        assert in_ev(context)[0] < before - 1


def test_a_later_overlap_has_a_high_energy(bridge):
    water = molecule("O")
    context = context_of(create_system(topology_of(water), bridge=bridge))
    before = in_ev(context, water.positions)[0]
    assert in_ev(context, water.positions[[0, 0, 2]] + [[0], [0.05], [0]])[0] > before + 100


def test_a_callback_with_the_five_arguments_that_saved_systems_hold(trained):
    water, system = molecule("O"), openmm.System()
    for _ in range(4):
        system.addParticle(1.0)
    system.addForce(
        openmm.PythonForce(Callback(Engine(), np.arange(1, 4), water.numbers, 0, False))
    )
    forces = in_ev(context_of(system), np.r_[[[5, 5, 5]], water.positions])[1]
    assert_close(forces[1:], exact(water).get_forces(), 1e-4)
