"""The four classic models: their physics, their formulas, their relevance and their refusals."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from ase.optimize import BFGS
from hypothesis import given
from hypothesis import strategies as st
from openmm import Context, Platform, VerletIntegrator, unit
from scipy.spatial.distance import pdist, squareform
from scipy.spatial.transform import Rotation

import nnpot
from labels import labelled
from nnpot.chemistry.graph import Graph
from nnpot.dynamics.ghost import ghost_energies
from nnpot.reading.formats import plain_topology
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.units import BOHR, KJ_PER_MOL_PER_EV
from nnpot_ase import NNPotCalculator
from nnpot_openmm import create_system
from samples import assert_close, exact, molecule, water_cell

SMOOTH, COULOMB = ["dtnn", "schnet"], ["coulomb-kernel", "coulomb-network"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each family, briefly trained on energies."""
    frames = labelled(["CO", "C=O", "CN", "c1ccncc1"], 15, forces=False)
    data, found = nnpot.read_data(frames), {}

    def run(family):
        if family not in found:
            found[family] = nnpot.train(
                data, tmp_path_factory.mktemp("run"), family=family, epochs=6
            )
        return found[family]

    return run


@pytest.mark.parametrize("family", SMOOTH + COULOMB)
@given(seed=st.integers(0, 1000))
def test_symmetry_and_conserved_relevance(runs, family, seed):
    rng, atoms = np.random.default_rng(seed), exact(molecule("CN", seed=seed), runs(family).model)
    order = rng.permutation(len(atoms))
    other = exact(atoms[order], runs(family).model)
    other.positions = other.positions @ Rotation.random(rng=rng).as_matrix() + rng.normal(0, 50, 3)
    assert_close(other.get_potential_energy(), atoms.get_potential_energy(), 1e-7)
    why, references = nnpot.explain(atoms), atoms.calc.engine.references(atoms.numbers)
    assert_close(why.atoms.sum(), atoms.get_potential_energy() - references, 1e-7)
    assert_close(nnpot.explain(other).atoms, why.atoms[order], 1e-6)
    assert np.ptp(why.atoms) > 1e-4


@pytest.mark.parametrize("family", SMOOTH + COULOMB)
def test_the_calculator_gives_what_training_reported(runs, family):
    run = runs(family)
    frames = labelled(["CO", "C=O", "CN", "c1ccncc1"], 15, forces=False)
    for row in run.evaluation.structures.itertuples():
        atoms = exact(frames[row.structure], run.folder / "model.safetensors")
        assert_close(atoms.get_potential_energy(), row.predicted, 1e-4)
    with pytest.raises(NotImplementedError, match="without atomic charges"):
        atoms.get_charges()


@pytest.mark.parametrize("family", SMOOTH)
def test_forces_and_stress_equal_finite_differences_and_fade_at_the_cutoff(runs, family):
    model = runs(family).model
    atoms = exact(water_cell(), model)
    assert_close(atoms.get_forces()[:3], calculate_numerical_forces(atoms, 1e-4, range(3)), 1e-6)
    assert_close(atoms.get_stress(), calculate_numerical_stress(atoms, 1e-5), 1e-7)
    inside, outside = (exact(Atoms("CO", [(0, 0, 0), (0, 0, 5 + x)]), model) for x in (-1e-6, 1))
    assert_close(inside.get_potential_energy(), outside.get_potential_energy(), 1e-9)
    assert_close(inside.get_forces(), 0, 1e-5)


@pytest.mark.parametrize("family", SMOOTH)
def test_openmm_agrees_with_ase(runs, family, bridge):
    atoms = exact(molecule("CN"), model := runs(family).model)
    topology = plain_topology(Graph.from_atoms(atoms)).to_openmm()
    system = create_system(topology, model=model, charge=0, bridge=bridge)
    context = Context(system, VerletIntegrator(0.001), Platform.getPlatformByName("Reference"))
    context.setPositions(atoms.positions / 10)
    forces = context.getState(forces=True).getForces(asNumpy=True)
    forces = forces.value_in_unit(unit.kilojoule_per_mole / unit.angstrom) / KJ_PER_MOL_PER_EV
    assert_close(forces, atoms.get_forces(), 1e-4)


def textbook_dtnn(network, atoms, n_senders):
    """Atomic energies by the paper's equations. Only the first `n_senders` atoms send."""
    w = {name: weight.detach().double().numpy() for name, weight in network.named_parameters()}
    c, distances = w["embedding"][network.shape.species(atoms.numbers)], atoms.get_all_distances()

    def affine(x, name):
        return x @ w[name][:-1] + w[name][-1]

    for _ in range(network.shape.layers):
        change = np.zeros_like(c)
        for (i, j), d in np.ndenumerate(distances[:, :n_senders]):
            if i != j and d < 5:
                expanded = np.exp(-((d - 0.2 * np.arange(26)) ** 2) / (2 * 0.2**2))
                factors = affine(c[j], "atom_factors") * affine(expanded, "distance_factors")
                change[i] += np.tanh(factors @ w["from_factors"]) * np.cos(np.pi * d / 10) ** 2
        c = c + change
    return affine(np.tanh(affine(c, "head")), "energy_head")[:, 0]


def test_the_dtnn_and_its_probe_atom_follow_the_paper(runs):
    model, atoms = runs("dtnn").model, molecule("c1ccncc1")
    engine, batch = Engine(model, dtype="float64", compile="never"), Batch.from_atoms([atoms])
    assert_close(engine(batch).energies, textbook_dtnn(model.network, atoms, len(atoms)), 1e-9)
    point = atoms.positions[3] + [0.3, 0.4, 1.2]
    probed = atoms + Atoms("HH", [point, point + 100])
    near, far = textbook_dtnn(model.network, probed, len(atoms))[-2:]
    assert_close(ghost_energies(engine, batch, 1, point[None]), near - far, 1e-9)


def test_the_kernel_follows_its_formula(runs):
    model, atoms = runs("coulomb-kernel").model, molecule("CO", seed=99)
    z, kernel = atoms.numbers, model.network
    matrix = np.outer(z, z) * squareform(BOHR / pdist(atoms.positions)) + np.diag(0.5 * z**2.4)
    order = np.argsort(-np.linalg.norm(matrix, axis=1))
    vector = np.pad(matrix[order][:, order], (0, 11 - len(z)))[np.triu_indices(11)]
    distances = np.abs(vector - kernel.support.double().numpy()).sum(axis=1)
    energy = np.exp(-distances / kernel.width.item()) @ kernel.coefficients.numpy()
    assert_close(nnpot.explain(atoms, model=model).energy, energy, 1e-7)


def test_the_dtnn_probes_and_ranks_rings_by_their_energy(runs):
    model, names = runs("dtnn").model, ["c1ccncc1", "C1CCNCC1", "c1ccccc1"]
    table = nnpot.rank(names, "ring-energy", model=model)
    assert sorted(table["among"]) == ["C5N rings", "C5N rings", "C6 rings"]
    assert table[table["among"] == "C5N rings"]["score"].is_monotonic_decreasing
    result = nnpot.analyze(molecule(names[0]), model=model, probes=["atom", "charge"])
    assert set(result.sites["probe"]) == {"atom"}
    assert any("without atomic charges" in note for note in result.notes)


@pytest.mark.parametrize("family", COULOMB)
def test_dynamics_refuses_a_coulomb_matrix(runs, family, tmp_path):
    atoms = exact(molecule("CO"), model := runs(family).model)
    topology = plain_topology(Graph.from_atoms(atoms)).to_openmm()
    for call in (
        lambda: BFGS(atoms, logfile=None).run(steps=1),
        lambda: create_system(topology, model=model),
        lambda: nnpot.md("CO", out=tmp_path, model=model),
        lambda: nnpot.analyze(atoms),
    ):
        with pytest.raises(nnpot.InputError, match="not smooth"):
            call()
    with pytest.raises(nnpot.InputError, match="room for 11"):
        NNPotCalculator(model).get_potential_energy(molecule("CCCC"))
    with pytest.raises(nnpot.InputError, match="no periodic cell"):
        NNPotCalculator(model).get_potential_energy(water_cell(per_side=1))


def test_training_leaves_torch_random_state_alone(tmp_path):
    before = torch.get_rng_state()
    nnpot.train(labelled(["O"], 20, forces=False), tmp_path, family="coulomb-network", epochs=2)
    assert torch.equal(before, torch.get_rng_state())


def test_the_main_path_imports_no_classic_model_and_no_training():
    script = (
        "import sys, nnpot_ase, nnpot.cli.main; nnpot_ase.NNPotCalculator(compile='never');"
        "print([name for name in sys.modules if name.startswith(('nnpot.models.cl', 'nnpot.tr'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
