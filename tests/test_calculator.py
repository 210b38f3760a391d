"""NNPotCalculator: its results, its cache, and what it refuses."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import molecule as g2_molecule
from ase.calculators.calculator import PropertyNotImplementedError
from ase.io import read
from ase.optimize import LBFGS

from nnpot import InputError
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot_ase import NNPotCalculator
from samples import ASPIRIN, assert_close, exact, molecule, water_cell


def test_the_results_of_a_molecule_agree_with_each_other():
    atoms = molecule(ASPIRIN)
    atoms.calc = NNPotCalculator()
    assert_close(atoms.get_potential_energies().sum(), atoms.get_potential_energy(), 1e-9)
    assert atoms.get_potential_energy(force_consistent=True) == atoms.get_potential_energy()
    assert_close(atoms.get_dipole_moment(), atoms.get_charges() @ atoms.positions, 1e-12)
    assert 0 < atoms.calc.results["energy_std"] < 0.3
    assert_close(atoms.get_forces(), exact(atoms).get_forces(), 1e-4)
    with pytest.raises(PropertyNotImplementedError, match="periodic cell"):
        atoms.get_stress()


def test_a_cell_has_stress_and_no_dipole():
    atoms = exact(water_cell())
    assert atoms.get_stress().shape == (6,)
    with pytest.raises(PropertyNotImplementedError, match="dipole"):
        atoms.get_dipole_moment()


def test_uncertainty_grows_far_from_the_training_data():
    calm, violent = exact(molecule(ASPIRIN, 0.01)), exact(molecule(ASPIRIN, 0.3))
    calm_std, violent_std = (a.calc.get_property("energy_std", a) for a in (calm, violent))
    assert violent_std > 2 * calm_std


def test_force_uncertainty_points_at_the_strange_atoms():
    atoms = exact(molecule("CCCCCCO"))
    atoms.set_distance(5, 6, 0.9, fix=0)
    assert atoms.calc.get_property("forces_std", atoms).argmax() in (5, 6)


def test_one_calculator_follows_every_change():
    """Pitfall 29."""
    atoms = exact(water_cell())

    def check():
        fresh = exact(atoms)
        assert_close(atoms.get_potential_energy(), fresh.get_potential_energy(), 1e-8)
        assert_close(atoms.get_forces(), fresh.get_forces(), 1e-8)

    check()
    atoms.info["charge"] = 2
    check()
    atoms.numbers[0] = 16
    check()
    atoms.positions[1, 0] += 1e-3
    check()
    del atoms[-3:]
    check()
    atoms.set_cell(1.1 * atoms.cell)
    check()
    atoms.pbc = False
    check()
    del atoms.info["charge"]
    atoms.set_initial_charges([-2] + [0] * 20)
    check()
    assert_close(atoms.get_charges().sum(), -2, 1e-8)


def test_a_failed_call_leaves_no_stale_result():
    atoms = exact(molecule("O"))
    energy, positions = atoms.get_potential_energy(), atoms.get_positions()
    atoms.positions[0, 0] = np.nan
    for _ in range(2):
        with pytest.raises(InputError):
            atoms.get_potential_energy()
    atoms.positions = positions
    assert atoms.get_potential_energy() == energy


def changed(smiles, **changes):
    atoms = molecule(smiles)
    for name, value in changes.items():
        setattr(atoms, name, value)
    return atoms


@pytest.mark.parametrize(
    ("atoms", "message"),
    [
        (Atoms("ClNa", [(0, 0, 0), (2.4, 0, 0)]), "Atom 1 is Na.*H C N O F P S Cl Br I"),
        (changed("O", info={"charge": 4}), r"charge is \+4.*-2 to \+2"),
        (changed("O", info={"charge": 1}), "9 electrons"),
        (changed("O", info={"charge": 0.5}), "whole number"),
        (changed("O", info={"spin": 3}), "closed shells"),
        (g2_molecule("O2"), "closed shells"),
        (Atoms("OH", [(0, 0, 0), (1, 0, 0)], charges=[-1, 0], info={"charge": 1}), "two total"),
        (
            changed("O", positions=[(0, 0, 0), (1, 0, 0), (1, 0, 0.01)]),
            r"1 \(H\) and 2 \(H\) overlap",
        ),
        (changed("O", positions=[(0, 0, 0), (1, 0, 0), (0, np.nan, 0)]), "Atom 2 is at"),
        (changed("O", pbc=True), "no thickness"),
        (water_cell(np.eye(3) * 1.2, per_side=4), "units"),
        (Atoms(), "no atoms"),
        (Atoms(numbers=[1] * 50_002), "limit is 50,000"),
    ],
)
def test_bad_structures_are_refused(atoms, message):
    """Pitfalls 28 and 30."""
    with pytest.raises(InputError, match=message):
        exact(atoms).get_forces()


@pytest.mark.parametrize("option", [{"device": "gpu"}, {"device": "cuda:99"}, {"dtype": "half"}])
def test_bad_options_are_refused(option):
    with pytest.raises(InputError, match="Use "):
        NNPotCalculator(**option)


def test_a_charge_set_on_the_calculator_is_not_ignored():
    with pytest.raises(TypeError, match="charge"):
        NNPotCalculator().set(charge=1)


def test_energy_is_the_references_plus_the_interaction(trained):
    """Pitfall 2."""
    atoms = exact(molecule("CO"))
    interaction = Engine(dtype="float64", compile="never")(Batch.from_atoms([atoms])).energy[0]
    table = dict(zip(trained.symbols, trained.references, strict=True))
    own = table["C"] + table["O"] + 4 * table["H"]
    assert_close(atoms.get_potential_energy() - interaction, own, 1e-9)


def test_a_tiny_change_is_resolved_among_3000_atoms():
    """Pitfall 3: 0.01 kJ/mol is 1e-4 eV, and the total is two million eV."""
    gas = water_cell(np.eye(3) * 120.0, per_side=10)
    one = exact(Atoms(gas.numbers[:3], gas.positions[:3]))
    gas.calc = NNPotCalculator(dtype="float32", compile="never")
    before = gas.get_potential_energy(), one.get_potential_energy()
    force = one.get_forces()[1]
    for atoms in (gas, one):
        atoms.positions[1] -= 1e-4 * force / (force @ force)
    expected = one.get_potential_energy() - before[1]
    assert 0.9e-4 < expected < 2e-4
    assert_close(gas.get_potential_energy() - before[0], expected, 3e-5)


def test_results_ignore_the_default_dtype_and_casts_spare_the_references(trained):
    """Pitfall 4."""
    atoms = molecule("CO")
    expected = NNPotCalculator(compile="never").get_potential_energy(atoms)
    torch.set_default_dtype(torch.float64)
    try:
        model = copy.deepcopy(trained)
        model.network.double().float()
        assert NNPotCalculator(model, compile="never").get_potential_energy(atoms) == expected
    finally:
        torch.set_default_dtype(torch.float32)
    assert model.references.dtype == np.float64


def test_use_changes_no_torch_global_and_needs_neither_openmm_nor_torchscript():
    """Pitfalls 4, 20 and 35."""
    script = """
import sys, torch
sys.modules["openmm"] = sys.modules["openmmtorch"] = None
torch.jit._script.script = torch.jit._serialization.load = None
torch.set_num_threads(2)
def state():
    return (torch.get_default_dtype(), torch.get_num_threads(), torch.is_grad_enabled(),
            torch.get_float32_matmul_precision(), torch.random.get_rng_state().tolist())
before = state()
import nnpot
from ase.build import molecule
from nnpot_ase import NNPotCalculator
NNPotCalculator().get_forces(molecule("H2O"))
assert len(nnpot.analyze(molecule("C6H6"), probes=["charge"]).rings) == 1
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_forces_where_gradients_are_switched_off(mode):
    expected = exact(molecule("CO")).get_forces()
    with mode():
        assert_close(exact(molecule("CO")).get_forces(), expected, 1e-12)


def test_it_pickles_and_copies_before_and_after_use():
    atoms, calculator = molecule("CO"), NNPotCalculator(compile="never")
    for seed in (1, 2):
        twins = pickle.loads(pickle.dumps(calculator)), copy.deepcopy(calculator)
        atoms.rattle(seed=seed)
        for twin in twins:
            assert_close(twin.get_forces(atoms), calculator.get_forces(atoms), 1e-5)


def test_an_ase_optimiser_finds_water_and_writes_its_trajectory(tmp_path):
    atoms = molecule("O", rattle=0.1)
    atoms.calc = NNPotCalculator()
    assert LBFGS(atoms, trajectory=str(tmp_path / "o.traj"), logfile=None).run(0.01, steps=60)
    saved = read(tmp_path / "o.traj")
    assert saved.get_potential_energy() == atoms.get_potential_energy()
    assert_close(saved.get_distance(0, 1), 0.96, 0.01)
    assert_close(saved.get_angle(1, 0, 2), 105, 2.5)


def test_a_call_that_failed_in_another_cell_leaves_no_trace():
    atoms = exact(water_cell())
    before, cell = atoms.get_forces(), atoms.cell.array.copy()
    for step in (0.01, -0.01):
        atoms.positions += step
        atoms.get_forces()
    start = atoms.positions.copy()
    atoms.cell[:], atoms.positions[1] = 1.01 * cell, start[0]
    with pytest.raises(InputError, match="overlap"):
        atoms.get_forces()
    atoms.cell[:], atoms.positions = cell, start
    assert_close(atoms.get_forces(), before, 1e-9)


def test_tables_made_in_inference_mode_follow_a_cell_outside_it():
    atoms = exact(water_cell())
    with torch.inference_mode():
        for _ in range(2):
            atoms.positions += 0.01
            atoms.get_forces()
    atoms.set_cell(1.001 * atoms.cell, scale_atoms=True)
    assert_close(atoms.get_forces(), exact(atoms).get_forces(), 1e-9)


def test_a_shallow_copy_shares_no_positions_with_its_original():
    one, other = molecule("CO"), molecule("CO", seed=1)
    original = NNPotCalculator()
    original.get_forces(one)
    expected = copy.copy(original).get_forces(other)
    assert_close(original.get_forces(other), expected, 1e-5)
