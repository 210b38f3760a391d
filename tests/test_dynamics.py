"""Batched relaxation, sampling and probe placement."""

import numpy as np
import pytest
from ase.optimize import BFGS
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from nnpot import InputError, SimulationError
from nnpot.chemistry.graph import Graph
from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.dynamics.probes import PROBES
from nnpot.dynamics.relax import relax
from nnpot.runtime.batch import Batch, Response
from nnpot_ase import NNPotCalculator
from samples import assert_close, molecule, water_cell


def test_a_batch_reaches_the_minima_that_ase_finds(engine):
    structures = [molecule(smiles, 0.05) for smiles in ("O", "C[NH3+]", "c1ccncc1", "CC#N", "[F-]")]
    relaxed = relax(engine, Batch.from_atoms(structures), fmax=0.002)
    assert relaxed.converged.all()
    assert np.abs(engine(relaxed.batch).forces).max() < 0.002
    for atoms, energy in zip(structures, relaxed.energy, strict=True):
        atoms.calc = NNPotCalculator()
        BFGS(atoms, logfile=None).run(0.002)
        references = engine.model.reference_energies(atoms.numbers).sum()
        assert_close(energy, atoms.get_potential_energy() - references, 1e-4)


def test_running_out_of_steps_is_reported(engine):
    batch = Batch.from_atoms([water_cell()])
    relaxed = relax(engine, batch, max_steps=5)
    assert not relaxed.converged[0]
    assert relaxed.energy[0] < engine(batch).energy[0]


def test_frozen_atoms_stay(engine):
    batch = Batch.from_atoms([molecule("CCO", 0.1), molecule("N", 0.1)])
    frozen = batch.numbers > 1
    relaxed = relax(engine, batch, frozen=frozen)
    *_, last = simulate(engine, batch, Langevin(duration_ps=0.05), frozen=frozen)
    assert relaxed.converged.all()
    for end in (relaxed.batch, last.batch):
        assert ((end.positions == batch.positions).all(axis=1) == frozen).all()


def test_a_tether_holds_only_a_bond_that_would_break(engine):
    class Repelling:
        def bind(self, batch):
            def surface(positions):
                vector = positions[1] - positions[0]
                length = np.linalg.norm(vector)
                push = np.exp(-length) * vector / length
                return Response(np.exp([-length]), np.array([-push, push]), np.zeros(2))

            return surface

    batch, bond = Batch.from_atoms([molecule("F", 0)]), np.array([[0, 1]])
    free, held = relax(Repelling(), batch), relax(Repelling(), batch, tethers=bond)
    assert free.batch.to_atoms()[0].get_distance(0, 1) > 4
    assert held.batch.to_atoms()[0].get_distance(0, 1) < 1.2
    assert (free.held[0], held.held[0]) == (False, True)
    stable = relax(engine, batch, tethers=bond)
    assert (stable.held[0], stable.energy[0]) == (False, relax(engine, batch).energy[0])


def test_the_thermostat_gives_equipartition(engine):
    start = relax(engine, Batch.from_atoms([molecule("C")] * 30))
    settings = Langevin(duration_ps=0.8, timestep_fs=0.5, friction_per_ps=30)
    frames = list(simulate(engine, start.batch, settings, at_minimum=True))
    assert len(frames) == settings.n_frames
    assert_close(np.mean([frame.temperature for frame in frames[5:]]), 300, 12)
    # Nine vibrations hold kT/2 each.
    assert_close(np.mean([frame.energy - start.energy for frame in frames[5:]]), 9 * 0.01293, 0.01)


def test_a_seed_fixes_the_path(engine):
    batch = Batch.from_atoms([molecule("CO")])
    ends = [
        list(simulate(engine, batch, Langevin(duration_ps=0.03, seed=seed)))[-1].batch.positions
        for seed in (1, 1, 2)
    ]
    assert np.array_equal(ends[0], ends[1])
    assert not np.allclose(ends[0], ends[2])


def test_a_blow_up_names_the_step_and_the_atom(engine):
    batch = Batch.from_atoms([molecule("O")])
    with pytest.raises(SimulationError, match=r"step \d+: atom [12] \(H\)"):
        list(simulate(engine, batch, Langevin(timestep_fs=4)))


@pytest.mark.parametrize(
    "setting", [{"duration_ps": -1}, {"timestep_fs": 0}, {"temperature_k": np.nan}]
)
def test_bad_settings(setting):
    with pytest.raises(InputError, match="Give a value"):
        Langevin(**setting)


@given(seed=st.integers(0, 1000), name=st.sampled_from(sorted(PROBES)))
def test_poses_turn_with_the_molecule_and_are_the_same_for_many_frames(seed, name):
    atoms, probe = molecule("N#Cc1ccc(O)nc1C(=O)N(C)SC", seed=seed), PROBES[name]
    graph, turn = Graph.from_atoms(atoms), Rotation.random(rng=seed).as_matrix()
    assert probe.sites(graph)
    for site in probe.sites(graph):
        both = probe.poses(graph, np.array([atoms.positions, atoms.positions @ turn]), site)
        assert_close(both[0], probe.poses(graph, atoms.positions, site), 1e-12)
        assert_close(both[1], both[0] @ turn, 1e-6)
