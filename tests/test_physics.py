"""What every model must obey, with random weights and with trained ones."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.dynamics.relax import relax
from nnpot.models.geometry import describe
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from samples import ASPIRIN, assert_close, exact, molecule, water_cell

MOLECULES = [ASPIRIN, "C[NH3+]", "CC(=O)[O-]", "FC(Cl)(Br)SP", "[O-]P([O-])(=O)OCI"]


@given(smiles=st.sampled_from(MOLECULES), seed=st.integers(0, 1000), mirror=st.booleans())
def test_rotation_reflection_translation_and_atom_order(model, smiles, seed, mirror):
    rng, atoms = np.random.default_rng(seed), exact(molecule(smiles, seed=seed), model)
    turn = Rotation.random(rng=rng).as_matrix() * (-1 if mirror else 1)
    order = rng.permutation(len(atoms))
    other = exact(atoms[order], model)
    other.positions = other.positions @ turn + rng.normal(0, 100, 3)
    assert_close(other.get_potential_energy(), atoms.get_potential_energy(), 1e-8)
    assert_close(other.get_forces(), atoms.get_forces()[order] @ turn, 1e-8)
    assert_close(other.get_charges(), atoms.get_charges()[order], 1e-8)


@pytest.mark.parametrize("smiles", MOLECULES[1:])
def test_forces_equal_finite_differences(model, smiles):
    atoms = exact(molecule(smiles), model)
    assert_close(atoms.get_forces(), calculate_numerical_forces(atoms, 1e-4), 1e-5)


def test_periodic_forces_and_stress_equal_finite_differences(model):
    atoms = exact(water_cell(), model)
    atoms.positions[:3] += 3 * atoms.cell[1]
    forces = atoms.get_forces()
    assert_close(forces[:4], calculate_numerical_forces(atoms, 1e-4, iatoms=range(4)), 1e-5)
    assert_close(atoms.get_stress(), calculate_numerical_stress(atoms, 1e-5), 1e-6)
    # With stress the forces come from true derivatives, and without it from the one-sided rule.
    assert_close(atoms.get_forces(), forces, 1e-10)


@pytest.mark.parametrize("which", ["cutoff", "long_cutoff"])
def test_energy_and_force_are_continuous_at_the_cutoffs(model, which):
    """Pitfall 32."""
    cutoff = getattr(model.network.shape, which)

    def at(gap):
        heights = [-0.92, 0, gap, gap + 1.28]
        atoms = exact(Atoms("FHClH", [(0.1 * (z < 0), 0, z) for z in heights]), model)
        return atoms.get_potential_energy(), atoms.get_forces()

    (inside, force_inside), (outside, force_outside) = at(cutoff - 1e-6), at(cutoff + 1e-6)
    assert_close(inside, outside, 1e-5)
    assert_close(force_inside, force_outside, 1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_distant_neutral_fragments_add_up(model, dtype):
    first, second = molecule(ASPIRIN), molecule("[NH3+]CC(=O)[O-]")
    second.positions += 40.0
    engine = Engine(model, dtype=dtype, compile="never")
    result = engine(Batch.from_atoms([first, second, first + second]))
    assert_close(result.energy[2], result.energy[:2].sum(), 1e-4)
    assert_close(*np.split(result.forces, 2), 1e-4)


def test_unwrapped_atoms(model):
    """Pitfall 5."""
    atoms, shifted = exact(water_cell(), model), exact(water_cell(), model)
    shifted.positions += np.random.default_rng(0).integers(-20, 21, (len(atoms), 3)) @ atoms.cell
    assert_close(shifted.get_potential_energy(), atoms.get_potential_energy(), 1e-8)
    assert_close(shifted.get_forces(), atoms.get_forces(), 1e-8)
    assert_close(shifted.get_stress(), atoms.get_stress(), 1e-8)


@pytest.mark.parametrize("pbc", [(1, 1, 1), (1, 1, 0), (0, 0, 1)])
def test_a_tiny_cell_equals_its_supercell(model, pbc):
    """Pitfall 6."""
    small = water_cell(np.array([[3.1, 0, 0], [0.8, 3.2, 0], [0.5, -0.9, 3.0]]), per_side=1)
    small.pbc = pbc
    repeats = [3 if periodic else 1 for periodic in pbc]
    large, small = exact(small.repeat(repeats), model), exact(small, model)
    assert_close(
        large.get_potential_energy() / np.prod(repeats), small.get_potential_energy(), 1e-8
    )
    assert_close(large.get_forces()[:3], small.get_forces(), 1e-8)
    assert_close(large.get_stress(), small.get_stress(), 1e-8)


@pytest.mark.parametrize("charge", [-2, 0, 2])
def test_atomic_charges_sum_to_the_total_and_it_changes_the_energy(model, charge):
    """Pitfall 28."""
    neutral, atoms = exact(molecule(ASPIRIN), model), exact(molecule(ASPIRIN), model)
    atoms.info["charge"] = charge
    assert_close(atoms.get_charges().sum(), charge, 1e-10)
    change = abs(atoms.get_potential_energy() - neutral.get_potential_energy())
    assert change > 0.01 if charge else change == 0


def test_every_pair_of_elements_repels_at_short_range(trained):
    pairs = list(combinations_with_replacement(trained.elements, 2))
    for distance in (0.3, 0.4, 0.5):
        ends = [(0, 0, 0), (distance, 0, 0)]
        dimers = [Atoms(pair, ends, info={"charge": -(sum(pair) % 2)}) for pair in pairs]
        outward = Engine(trained, compile="never")(Batch.from_atoms(dimers)).forces[1::2, 0]
        assert [pair for pair, force in zip(pairs, outward, strict=True) if force <= 0] == []


def nve_energies(engine, picoseconds, timestep):
    start = relax(engine, Batch.from_atoms([molecule(ASPIRIN)]), max_steps=100).batch
    settings = Langevin(
        duration_ps=picoseconds, timestep_fs=timestep, save_every_fs=2, friction_per_ps=0
    )
    frames = simulate(engine, start, settings, at_minimum=True)
    return np.array([(f.time_ps, f.energy[0] + f.kinetic_energy[0]) for f in frames]).T


def test_the_basis_holds_no_subnormal_number(trained):
    """They are slow on a CPU."""
    distances = torch.linspace(0.7, 5.1, 5000)[None]
    vectors = (0.48 * distances, 0.6 * distances, 0.64 * distances)
    for values in describe(vectors, distances, trained.network.shape):
        assert values[values != 0].abs().min() > 1e-30


@pytest.mark.compiler
def test_twenty_picoseconds_conserve_energy(model):
    times, energies = nve_energies(Engine(model, device="cpu", compile="wait"), 20, 0.5)
    assert abs(np.polyfit(times, energies, 1)[0]) * 1000 / 21 < 0.01


def test_energy_fluctuates_as_the_square_of_the_time_step(engine):
    """Pitfall 32."""
    coarse, fine = (nve_energies(engine, 0.2, step)[1].std() for step in (0.5, 0.25))
    assert 3.5 < coarse / fine < 4.5
