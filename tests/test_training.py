"""Labelling, training and refitting, with the bundled model standing in as the teacher."""

import sys
from dataclasses import replace
from functools import reduce
from itertools import permutations

import numpy as np
import pytest
import torch
from ase import Atoms
from hypothesis import given
from hypothesis import strategies as st

import nnpot
from nnpot.chemistry.smiles import parse_smiles
from nnpot.cli.main import main
from nnpot.dynamics.dihedrals import dihedrals
from nnpot.models.config import Architecture
from nnpot.runtime.engine import Engine
from nnpot.runtime.forces import weights_of
from nnpot.runtime.programs import find_compiler
from nnpot.training import loop
from nnpot.training.dataset import Dataset
from nnpot.training.loop import Schedule, train
from nnpot.training.loss import loss_gradient
from nnpot.training.order import partners, passes
from nnpot.training.readouts.multicentre import multicentre_index, ring_indices
from nnpot.training.references import less_references, starting_point
from nnpot.training.sampling import guided
from nnpot.training.sampling.guided import label_guided
from nnpot.training.sampling.labelling import label_broadly
from nnpot.training.sampling.library import Library, Start
from nnpot.training.sampling.molecules import group_of, skeleton
from nnpot.training.step import gradient_function, tensors_of
from samples import ASPIRIN, assert_close, molecule

SMILES = [ASPIRIN, "Nc1ccncc1", "CC(=O)N(C)C", "O=C1CCCCN1", "c1ccsc1CO", "Clc1ccccc1"]
SMALL = {
    "features": 24,
    "hidden": 24,
    "channels": 6,
    "moments": 8,
    "passed": 4,
    "head": 16,
}


@pytest.fixture(scope="module")
def library(trained):
    banned = skeleton(parse_smiles(ASPIRIN))
    return Library(SMILES, frozenset(trained.elements), banned_skeletons=frozenset([banned]))


@pytest.fixture(scope="module")
def data(engine, library):
    data = label_broadly(library, engine, np.random.default_rng(0), n_molecules=50)
    references = data.batch.total(engine.model.reference_energies(data.batch.numbers))
    return replace(data, labels=replace(data.labels, energy=data.labels.energy + references))


def start(data):
    """A small untrained model, and the data that its network has to fit."""
    shape = Architecture(elements=tuple(np.unique(data.batch.numbers).tolist()), **SMALL)
    model = starting_point(shape, data, "a test")
    return model, less_references(data, model)


def test_labels_cover_ions_and_probes_and_leave_out_banned_molecules(data):
    assert set(data.kind) >= {"molecule", "torsion", "cation", "anion", "probe", "dimer", "water"}
    assert set(data.batch.charge) >= {-1, 0, 1}
    assert group_of(parse_smiles(ASPIRIN)) not in data.group


def test_a_seed_fixes_the_labels(engine, library):
    first, second = (
        label_broadly(library, engine, np.random.default_rng(3), n_molecules=16) for _ in range(2)
    )
    assert np.array_equal(first.batch.positions, second.batch.positions)


def test_guided_labels_are_relaxed_scans_and_thermal_frames(engine, library):
    data = label_guided(library, engine, engine, np.random.default_rng(1), n_molecules=24)
    assert set(data.kind) >= {"minimum", "scan", "drug", "peptide", "odd ring", "water", "solvated"}
    assert group_of(parse_smiles(ASPIRIN)) not in data.group
    largest = data.batch.longest(data.labels.forces)
    assert np.median(largest[data.kind == "minimum"]) < 0.2
    assert np.median(largest[data.kind == "scan"]) < 0.8 < np.median(largest[data.kind == "drug"])


def test_a_scan_goes_round_its_bond_and_stays_there(engine):
    start = Start(molecule("c1ccccc1-c1ccccn1"), 1, "minimum")
    points = guided._scans(engine, [start], np.random.default_rng(0))
    angles = np.array([point.atoms.get_dihedral(4, 5, 6, 11) for point in points])
    gaps = np.diff(np.sort((angles - start.atoms.get_dihedral(4, 5, 6, 11)) % 360), prepend=0)
    assert len(points) == 4
    assert 10 < gaps.min() < gaps.max() < 144


@given(seed=st.integers(0, 1000))
def test_dihedrals_and_their_slopes(seed):
    corners, step = np.random.default_rng(seed).normal(size=(2, 1, 4, 3))
    (angle,), slopes = dihedrals(corners)
    assert_close(np.degrees(angle) % 360, Atoms("C4", corners[0]).get_dihedral(0, 1, 2, 3), 1e-6)
    ahead, behind = (dihedrals(corners + sign * 1e-7 * step)[0] for sign in (1, -1))
    assert_close((ahead - behind) / 2e-7, (slopes * step).sum(), 1e-4)


@pytest.mark.parametrize("paired", [False, True])
def test_an_epoch_holds_each_structure_once_and_pairs_relatives(data, paired):
    order, seen = passes(data, 0, paired=paired, chances={"anion": 0.0}), []
    wanted = np.flatnonzero(data.kind != "anion")
    while len(seen) < len(wanted):
        seen += next(order).tolist()
    assert sorted(seen) == wanted.tolist()
    ordered = data.select(np.array(seen))
    partner = partners(ordered)
    assert (ordered.batch.sizes[partner] == ordered.batch.sizes).all()
    assert (ordered.batch.charge[partner] == ordered.batch.charge).all()
    assert ((partner != np.arange(len(seen))).mean() > 0.35) == paired


def test_labels_survive_a_trip_through_files(data, tmp_path):
    data.save(tmp_path / "a.npz")
    loaded = Dataset.load(tmp_path)
    assert np.array_equal(loaded.labels.energy, data.labels.energy)
    assert_close(loaded.batch.positions, data.batch.positions, 1e-5)
    assert loaded.kind.tolist() == data.kind.tolist()


def test_the_loss_gradient_equals_finite_differences(data):
    model, data = start(data)
    network = model.network
    part = data.select(np.flatnonzero(data.batch.charge)[:3])
    fixed = [*tensors_of(network.double(), part, [np.arange(3)]), torch.tensor([3.0, 5, 2, 1, 1])]
    weights = [weight.detach() for weight in weights_of(network).values()]
    _, *gradients = loss_gradient(network, *fixed, *weights)
    for index, gradient in enumerate(gradients):
        step = 1e-6 * torch.tensor(np.random.default_rng(index).normal(size=gradient.shape))
        moved = (
            [*weights[:index], weights[index] + s, *weights[index + 1 :]] for s in (step, -step)
        )
        ahead, behind = (loss_gradient(network, *fixed, *own)[0] for own in moved)
        assert_close((ahead - behind) / 2, (gradient * step).sum(), 1e-9)


def force_error(model, data):
    return np.abs(Engine(model, compile="never")(data.batch).forces - data.labels.forces).mean()


def test_training_lowers_the_error(data):
    model, data = start(data)
    before = force_error(model, data.sample(100))
    train(model.network, data, Schedule(steps=120, passes=1, learning_rate=0.01, compiled=False))
    assert force_error(model, data.sample(100)) < 0.6 * before


def test_a_killed_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 0.0)
    schedule, checkpoint = Schedule(steps=6, passes=1, compiled=False), tmp_path / "checkpoint"
    whole, killed, resumed = (start(data)[0].network for _ in range(3))
    targets = start(data)[1]
    train(whole, targets, schedule)

    def kill(progress):
        if progress.step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(killed, targets, schedule, checkpoint=checkpoint, on_step=kill)
    steps = []
    train(resumed, targets, schedule, checkpoint=checkpoint, on_step=lambda p: steps.append(p.step))
    assert steps == [4, 5, 6]
    assert all(map(torch.equal, whole.parameters(), resumed.parameters()))


@pytest.mark.compiler
@pytest.mark.skipif(not find_compiler(), reason="no C++ compiler")
def test_the_compiled_gradient_equals_the_plain_one(data):
    model, data = start(data)
    network = model.network
    fast, plain = (
        gradient_function(network, loss_gradient, compiled=mode) for mode in (True, False)
    )
    assert getattr(fast, "__name__", "") == "run"
    weights = [weight.detach() for weight in weights_of(network).values()]
    for n_structures in (1, 9):
        inputs = tensors_of(network, data.sample(n_structures), [np.arange(n_structures)])
        tensors = [*inputs, torch.ones(5), *weights]
        for actual, expected in zip(fast(tensors), plain(tensors), strict=True):
            assert_close(actual, expected, 1e-4 * max(1, expected.abs().max()))


def test_the_multicentre_index_equals_the_sum_over_all_orders():
    rng = np.random.default_rng(0)
    orbitals, owners = np.linalg.qr(rng.normal(size=(14, 6)))[0], np.repeat(np.arange(7), 2)
    projector, ring = orbitals @ orbitals.T, (3, 0, 5, 1, 6)
    total = sum(
        np.trace(reduce(np.matmul, [projector * (owners == atom) for atom in (ring[0], *order)]))
        for order in permutations(ring[1:])
    )
    assert_close(multicentre_index(projector, owners, ring), 2**3 * total, 1e-12)


def test_xtb_labels_put_benzene_at_one_and_cyclohexane_at_zero():
    indices = [
        ring_indices(molecule(smiles, 0), [range(6)])[0] for smiles in ("c1ccccc1", "C1CCCCC1")
    ]
    assert_close(indices, [1, 0], 0.02)


def test_one_command_refits_everything(data, trained, tmp_path, monkeypatch):
    replace(data, group=np.arange(len(data))).save(tmp_path / "labels.npz")
    replace(trained, committees={}, ring_readout=None, calibrations={}).save(tmp_path / "bare")
    # Hunter and Lias, J. Phys. Chem. Ref. Data 27, 413 (1998).
    measured = {"N": 853.6, "O": 691.0, "NC": 899.0, "OC": 754.3, "n1ccccc1": 930.0, "O=CC": 768.5}
    rows = [f"{smiles},0,{value},kJ/mol" for smiles, value in measured.items()]
    (tmp_path / "pa.csv").write_text("\n".join(["smiles,site_atoms,value,unit", *rows]))
    noisy = Dataset.load(tmp_path)
    noisy.labels.energy[:] += np.random.default_rng(0).normal(0, 0.5, len(noisy))
    noisy.save(tmp_path / "labels.npz")

    monkeypatch.chdir(tmp_path)
    command = (
        "nnpot refit . --model bare --out new --proton-affinities pa.csv --n-ring-structures 120"
    )
    monkeypatch.setattr(sys, "argv", command.split())
    with pytest.raises(SystemExit) as end:
        main()
    assert end.value.code == 0
    fitted = nnpot.load("new")
    assert 0.3 < fitted.calibrations["energy"].error < 0.7
    assert -15 < fitted.calibrations["proton"].shift < 0
    assert fitted.calibrations["charge"].error < 1e-3
    results = [
        nnpot.analyze(smiles, probes=[], model=fitted) for smiles in ("Cc1ccccc1", "O=C1CCCCN1")
    ]
    assert results[0].rings.score[0] > results[1].rings.score[0] + 0.4
    assert 0.2 < results[0].frames.energy_std[0] < 1.2
