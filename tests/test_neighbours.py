"""The pair searches and the padded tables, against brute force."""

from itertools import product

import numpy as np
import pytest
import torch
from ase import Atoms

from nnpot import InputError
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.pairs import find_pairs
from nnpot.models.inputs import Table
from nnpot.runtime import kept
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.runtime.forces import differentiate
from nnpot.runtime.search import batch_pairs
from nnpot.runtime.tables import cut, every_pair, pad_pairs
from nnpot.runtime.torch_search import OPEN, empty_room, search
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


def searched(positions, cutoff, cell, pbc, room=None, slack=1.0):
    whole = torch.tensor(np.where(pbc[:, None], cell, OPEN * np.eye(3)))
    where = torch.tensor(positions), whole, whole * torch.tensor(pbc)[:, None]
    table, fits = search(*where, cutoff, room or empty_room(), slack, torch.float64, True)
    return Table(*table), fits


def listed(table, positions, cutoff):
    """The rows of `brute_force`, after a check that every slot's mirror points back."""
    neighbour, mirror, offsets = (field.numpy() for field in table)
    rows = np.indices(neighbour.shape)[0]
    real = offsets[0] != 100
    assert (neighbour.take(mirror) == rows).all()
    assert (offsets.reshape(3, -1)[:, mirror][:, real] == -offsets[:, real]).all()
    vectors = positions[neighbour] - positions[:, None] + offsets.transpose(1, 2, 0)
    near = np.linalg.norm(vectors, axis=2) < cutoff
    return ordered(np.c_[rows[near], neighbour[near], vectors[near]])


def test_the_torch_search_in_skewed_cells_and_what_is_cut_from_it():
    """Pitfall 7."""
    for seed in range(200):
        positions, cutoff, cell = random_case(seed)
        pbc = np.ones(3, dtype=bool)
        table, _ = searched(positions, cutoff, cell, pbc, slack=1.0 + seed % 2 / 10)
        assert_close(
            listed(table, positions, cutoff), brute_force(positions, cutoff, cell, pbc), 1e-8
        )
        near, _ = cut(table, torch.tensor(positions), 0.7 * cutoff, [2], 1.0)
        assert_close(
            listed(near, positions, 50), brute_force(positions, 0.7 * cutoff, cell, pbc), 1e-8
        )


@pytest.mark.parametrize("n_atoms", [1, 50, 900])
def test_the_torch_search_without_a_cell(n_atoms):
    positions, pbc = np.random.default_rng(0).uniform(-15, 15, (n_atoms, 3)), np.zeros(3, bool)
    positions[::7] += (3e4, -OPEN, 5e5)
    table, _ = searched(positions, 6.0, np.eye(3), pbc)
    assert_close(listed(table, positions, 6.0), brute_force(positions, 6.0, np.eye(3), pbc), 1e-8)


def test_every_pair_of_molecules_of_several_sizes():
    structures = [molecule("O"), Atoms("F"), molecule("CO"), molecule("Cl")]
    batch = Batch.from_atoms(structures)
    own = (torch.tensor(values[batch.owner]) for values in (batch.starts, batch.sizes))
    expected = both_ways(batch.positions, *batch_pairs(batch, batch.positions, 20.0)[:3])
    assert_close(listed(every_pair(*own, 6), batch.positions, 20.0), expected, 1e-12)


@pytest.mark.parametrize("short", range(6))
def test_too_little_room_is_reported_and_indexes_nothing_out_of_bounds(short):
    """Pitfall 24."""
    atoms, room = water_cell(), empty_room()
    case = atoms.positions, 5.0, atoms.cell.array, atoms.pbc
    searched(*case, room)
    assert searched(*case, room, 0.0)[1]
    room[short] -= 1
    table, fits = searched(*case, room, 0.0)
    assert not fits
    narrow, fits = cut(table, torch.tensor(atoms.positions), 4.0, [3], 0.0)
    assert not fits
    for neighbour, mirror, _ in (table, narrow):
        assert 0 <= neighbour.min() <= neighbour.max() < len(atoms)
        assert 0 <= mirror.min() <= mirror.max() < mirror.numel()


def random_table():
    positions, _, cell = random_case(3)
    pairs = find_pairs(positions, 5.0, cell, np.ones(3, dtype=bool))
    return Table(*pad_pairs(*map(torch.tensor, pairs[:3]), len(positions)))


def test_mirror_slots_point_back():
    positions, _, cell = random_case(3)
    expected = brute_force(positions, 5.0, cell, np.ones(3, dtype=bool))
    assert_close(listed(random_table(), positions, 5.0), expected, 1e-8)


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
    """Pitfall 24: a crowded neighbour in the batch widens every row."""
    engine = Engine(model, dtype="float64", compile="never")
    water = molecule("O")
    alone = engine(Batch.from_atoms([water]))
    for company in (water_cell(), molecule(ASPIRIN)):
        inputs = engine.inputs(Batch.from_atoms([water, company]))
        outputs, forces = differentiate(engine.network, *inputs.flatten(), *engine.weights)
        assert_close(forces[:3].cpu(), alone.forces, 1e-10)
        energies = (outputs.learned + outputs.analytic).detach()
        assert_close(energies[:3].cpu(), alone.energies, 1e-10)


def plain_forces(engine, atoms):
    """With vesin's pairs, and no skin."""
    inputs = engine.inputs(Batch.from_atoms([atoms])).flatten()
    return differentiate(engine.network, *inputs, *engine.weights)[1].cpu()


@pytest.mark.parametrize("vesin_up_to", [0, 100])
def test_slabs_wires_and_changing_cells_equal_the_plain_path(trained, vesin_up_to, monkeypatch):
    """Pitfall 7. Small strains stretch the tables, until they add up."""
    monkeypatch.setattr(kept, "VESIN_UP_TO", vesin_up_to)
    engine = Engine(trained, dtype="float64", compile="never")
    for pbc in ((0, 0, 0), (0, 1, 0), (1, 0, 1), (1, 1, 1)):
        atoms = water_cell()
        atoms.pbc, atoms.cell[:] = pbc, atoms.cell[:] * np.array(pbc)[:, None]
        binding = engine.bind(Batch.from_atoms([atoms]))
        for strain in (0.0, 0.001, 0.002, *[-0.005] * 20, 0.1):
            change = np.eye(3) + strain * np.array([[1, 0.5, 0], [0, 1, 0], [0.3, 0, 0.6]])
            atoms.cell[:], atoms.positions = atoms.cell[:] @ change, atoms.positions @ change
            forces = binding(atoms.positions, cell=atoms.cell[:].copy()).forces
            assert_close(forces, plain_forces(engine, atoms), 1e-9)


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
        assert_close(binding(atoms.positions).forces, plain_forces(engine, atoms), 1e-9)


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
        assert_close(binding(atoms.positions).forces, plain_forces(engine, atoms), 1e-9)
    assert binding._blocks[0]._kept._skin > (0 if atoms.pbc.any() else 1e9)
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
