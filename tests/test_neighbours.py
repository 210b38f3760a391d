"""Both pair searches and the padded table, against brute force."""

from itertools import product

import numpy as np
import pytest
import torch
from ase import Atoms

from nnpot import InputError
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.pairs import find_pairs
from nnpot.models.inputs import Table
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.runtime.forces import evaluate
from nnpot.runtime.neighbours import make_inputs
from nnpot.runtime.search import batch_pairs
from nnpot.runtime.tables import pad_pairs
from nnpot.runtime.torch_search import torch_pairs
from samples import ASPIRIN, assert_close, molecule, water_cell


def brute_force(positions, cutoff, cell, pbc):
    """Every ordered pair, as sorted rows of first, second and the vector."""
    scaled = positions @ np.linalg.inv(cell)
    reach = (
        cutoff * np.linalg.norm(np.linalg.inv(cell), axis=0) + np.ptp(scaled, axis=0) + 1
    ) * pbc
    shifts = np.array(list(product(*(range(-int(r), int(r) + 1) for r in reach)))) @ cell
    vectors = positions[None, :, None] - positions[:, None, None] + shifts
    lengths = np.linalg.norm(vectors, axis=-1)
    first, second, _ = near = np.nonzero((lengths < cutoff) & (lengths > 0))
    return ordered(np.c_[first, second, vectors[near]])


def both_ways(positions, first, second, offsets):
    vectors = positions[second] - positions[first] + offsets
    return ordered(np.r_[np.c_[first, second, vectors], np.c_[second, first, -vectors]])


def ordered(rows):
    return rows[np.lexsort(rows.round(6).T[::-1])]


def random_case(seed):
    rng = np.random.default_rng(seed)
    skewed = np.diag(rng.uniform(3, 12, 3)) + np.tril(rng.uniform(-6, 6, (3, 3)), -1)
    cell = skewed @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return rng.uniform(-1, 2, (rng.integers(1, 9), 3)) @ cell, rng.uniform(2, 7), cell


def test_pairs_in_skewed_cells_slabs_and_wires():
    """Pitfall 7."""
    for seed in range(320):
        positions, cutoff, cell = random_case(seed)
        pbc = np.array([seed & 1, seed & 2, seed & 4], dtype=bool) | (seed >= 200)
        # A slab's open direction often has no cell vector.
        found = find_pairs(positions, cutoff, cell * (pbc[:, None] | (seed % 3 == 0)), pbc)
        expected = brute_force(positions, cutoff, cell, pbc)
        assert_close(both_ways(positions, *found[:3]), expected, 1e-8)


def test_the_torch_search_in_skewed_cells():
    """Pitfall 7, for TorchForce."""
    for seed in range(200):
        positions, cutoff, cell = random_case(seed)
        found = torch_pairs(torch.tensor(positions), cutoff, torch.tensor(cell))
        expected = brute_force(positions, cutoff, cell, np.ones(3, dtype=bool))
        assert_close(both_ways(positions, *(t.numpy() for t in found[:3])), expected, 1e-8)


@pytest.mark.parametrize("n_atoms", [1, 50, 400])
def test_the_torch_search_without_a_cell(n_atoms):
    positions = np.random.default_rng(0).uniform(-15, 15, (n_atoms, 3))
    found = torch_pairs(torch.tensor(positions), 6.0, None)
    expected = brute_force(positions, 6.0, np.eye(3), np.zeros(3, dtype=bool))
    assert_close(both_ways(positions, *(t.numpy() for t in found[:3])), expected, 1e-8)


def random_table():
    positions, _, cell = random_case(3)
    pairs = find_pairs(positions, 5.0, cell, np.ones(3, dtype=bool))
    return Table(*pad_pairs(*map(torch.tensor, pairs[:3]), len(positions)))


def test_mirror_slots_point_back():
    table = random_table()
    rows = torch.arange(len(table.neighbour))[:, None].expand_as(table.neighbour)
    assert torch.equal(table.neighbour.take(table.mirror), rows)
    real = table.offsets[0] != 100
    assert torch.equal(table.offsets.flatten(1)[:, table.mirror][:, real], -table.offsets[:, real])


def test_the_tables_own_gradients_to_second_order():
    table, rng = random_table(), np.random.default_rng(0)
    n_atoms, width = table.neighbour.shape
    values = torch.tensor(rng.normal(size=(n_atoms, 2, 1)), requires_grad=True)
    weights = torch.tensor(rng.normal(size=(n_atoms, width, 1)), requires_grad=True)

    def convolved(weights, values):
        return table.convolve(weights + weights.flatten(0, 1)[table.mirror], values)

    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(table.gather, (values,), fast_mode=True)
        assert check(convolved, (weights, values), fast_mode=True)


def test_results_do_not_depend_on_the_width_of_the_tables(model):
    """Pitfall 24: a crowded neighbour in the batch, or a skin, widens every row."""
    engine = Engine(model, dtype="float64", compile="never")
    water = molecule("O")
    alone = engine(Batch.from_atoms([water]))
    for company, skin in (([water_cell()], 0.0), ([molecule(ASPIRIN)], 3.0)):
        batch, shape = Batch.from_atoms([water, *company]), engine.network.shape
        pairs = batch_pairs(batch, batch.positions, shape.long_cutoff + skin)
        inputs = make_inputs(
            shape, batch, pairs, skin=skin, dtype=engine.dtype, device=engine.device
        )
        padded = evaluate(engine.network, *inputs.flatten(), *engine.weights)
        assert_close(padded.forces[:3].cpu(), alone.forces, 1e-10)
        assert_close(padded.energies[:3].cpu(), alone.energies, 1e-10)


def test_kept_lists_equal_fresh_ones_as_atoms_drift_crowd_and_wrap(trained):
    """Pitfall 24: lists regrow, and never drop a pair."""
    engine, rng = Engine(trained, dtype="float64", compile="never"), np.random.default_rng(0)
    atoms = water_cell(np.eye(3) * 13.0)
    binding = engine.bind(Batch.from_atoms([atoms]))
    inward = np.repeat(atoms.positions.mean(0) - atoms.positions[::3], 3, axis=0)
    for step in range(40):
        atoms.positions += 0.012 * inward + rng.normal(0, 0.005, (24, 3))
        if step == 20:
            atoms.positions[:3] += atoms.cell[0]
        assert_close(
            binding(atoms.positions).forces, engine(Batch.from_atoms([atoms])).forces, 1e-9
        )


@pytest.mark.parametrize("atoms", [water_cell(), molecule("CO.O")], ids=["crowded", "compact"])
def test_lists_that_are_cut_down_or_never_expire_equal_fresh_ones(trained, atoms):
    """Pitfall 9. The last water drifts off, beyond both cutoffs, and back."""
    engine, rng = Engine(trained, dtype="float64", compile="never"), np.random.default_rng(0)
    atoms = atoms.copy()
    last = Graph.from_atoms(atoms).fragments[-1]
    atoms.positions[last] -= (0 if atoms.pbc.any() else 1.5, 0, 0)
    binding = engine.bind(Batch.from_atoms([atoms]))
    for step in range(24):
        atoms.positions += rng.normal(0, 0.02, atoms.positions.shape)
        if step > 3 and not atoms.pbc.any():
            atoms.positions[last] += (1.2 if step < 15 else -1.2, 0, 0)
        fresh = engine(Batch.from_atoms([atoms]))
        assert_close(binding(atoms.positions).forces, fresh.forces, 1e-9)
    kept = binding._blocks[0]._inputs
    assert kept._candidates is not None if atoms.pbc.any() else kept._has_every_pair
    atoms.positions[1] = atoms.positions[0] + 0.01
    with pytest.raises(InputError, match="overlap"):
        binding(atoms.positions)


def test_a_batch_of_many_blocks_equals_its_structures(trained):
    engine = Engine(trained, dtype="float64", compile="never")
    structures = [molecule(ASPIRIN, seed=k) for k in range(20)]
    structures += [Atoms("Cl", info={"charge": -1}), water_cell(), molecule("C[NH3+]")]
    together = engine(Batch.from_atoms(structures))
    apart = [engine(Batch.from_atoms([atoms])) for atoms in structures]
    assert_close(together.energy, [result.energy[0] for result in apart], 1e-9)
    assert_close(together.forces, np.concatenate([result.forces for result in apart]), 1e-9)
