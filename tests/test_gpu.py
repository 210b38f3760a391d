"""The GPU against the CPU, and CUDA graphs against plain calls."""

from dataclasses import replace

import numpy as np
import openmm
import pytest
import torch

import nnpot
from mm import KJ_PER_MOL, TORCHFORCE, context_of, in_ev, topology_of
from nnpot.dynamics.relax import relax
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.loop import Schedule, train
from nnpot_ase import NNPotCalculator
from nnpot_openmm import create_system
from samples import ASPIRIN, assert_close, closing_in, exact, molecule, water_cell

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
MODES = pytest.mark.parametrize("mode", ["never", "wait"])


def liquid():
    atoms = water_cell(12.6 * np.eye(3), per_side=4)
    atoms.positions = relax(
        Engine(device="cuda"), Batch.from_atoms([atoms]), max_steps=30
    ).batch.positions
    return atoms


def assert_like_cpu(result, batch):
    expected = Engine(device="cpu", dtype="float64", compile="never")(batch)
    assert_close(result.energy, expected.energy, 3e-4)
    assert_close(result.forces, expected.forces, 2e-4)
    assert_close(result.charges, expected.charges, 1e-5)


@MODES
def test_a_mixed_batch_equals_the_cpu(mode):
    batch = Batch.from_atoms([molecule(ASPIRIN), molecule("O"), water_cell(), molecule("C[NH3+]")])
    engine = Engine(device="cuda", compile=mode)
    assert engine.compiled == (mode == "wait")
    assert_like_cpu(engine(batch), batch)


@MODES
@pytest.mark.parametrize("kind", ["molecule", "batch", "cell"])
def test_replays_equal_the_cpu_while_tables_expire_and_overflow(mode, kind):
    """Pitfall 24."""
    moments = list(closing_in(kind, 60))
    surface = Engine(device="cuda", compile=mode).bind(moments[0])
    for batch in moments:
        cell = batch.cells[0] if kind == "cell" else None
        assert_like_cpu(surface(batch.positions, cell=cell), batch)
    assert surface.replays > 20


def test_a_graph_outlives_another():
    batch, engine = Batch.from_atoms([molecule(ASPIRIN)] * 30), Engine(device="cuda")
    surfaces = [engine.bind(batch) for _ in range(2)]
    for surface in surfaces * 6:
        surface(batch.positions)
    del surfaces[0]
    torch.cuda.empty_cache()
    assert_like_cpu(surface(batch.positions), batch)
    assert surface.replays > 0


def test_the_calculator_gives_stress_and_uncertainty_in_a_changing_cell():
    atoms = water_cell()
    atoms.calc = NNPotCalculator(device="cuda", compile="never")
    for _ in range(12):
        atoms.set_cell(atoms.cell * 1.001, scale_atoms=True)
        expected = exact(atoms)
        assert_close(atoms.get_stress(), expected.get_stress(), 1e-5)
        for name in ("forces_std", "energy_std"):
            spreads = (a.calc.get_property(name, a) for a in (atoms, expected))
            assert_close(*spreads, 1e-4)
    assert atoms.calc._binding.replays > 0


@MODES
def test_products_stay_float32_when_the_program_allows_tf32(mode):
    batch = Batch.from_atoms([molecule(ASPIRIN, seed=k) for k in range(20)])
    torch.set_float32_matmul_precision("high")
    try:
        surface = Engine(device="cuda", compile=mode).bind(batch)
        results = [surface(batch.positions) for _ in range(6)]
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_like_cpu(results[0], batch)
    assert_like_cpu(results[-1], batch)


def started(atoms, bridge, ensemble, *, graphs):
    system = create_system(topology_of(atoms), bridge=bridge, device="cuda")
    if bridge != "python":
        torch_force = pytest.importorskip("openmmtorch").TorchForce.cast(system.getForce(0))
        assert torch_force.getProperties()["useCUDAGraphs"] == "true"
        torch_force.setProperty("useCUDAGraphs", str(graphs).lower())
    integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.0005)
    integrator.setRandomNumberSeed(1)
    if ensemble == "verlet":
        integrator = openmm.VerletIntegrator(0.0005)
    if ensemble == "barostat":
        system.addForce(openmm.MonteCarloBarostat(1000, 300, 10))
    platforms = map(openmm.Platform.getPlatform, range(openmm.Platform.getNumPlatforms()))
    if "CUDA" not in [platform.getName() for platform in platforms]:
        pytest.skip("OpenMM has no CUDA platform")
    context = context_of(system, "CUDA", integrator)
    context.setPositions(atoms.positions / 10)
    context.setVelocitiesToTemperature(300, 1)
    return context


@pytest.mark.parametrize("bridge", ["python", pytest.param("graph", marks=TORCHFORCE)])
@pytest.mark.parametrize("ensemble", ["verlet", "langevin", "barostat"])
def test_graphs_equal_plain_calls_through_1000_steps(bridge, ensemble, monkeypatch):
    """Pitfall 21. Trajectories part chaotically, so the forces along one are compared."""
    atoms = molecule(ASPIRIN) if ensemble == "verlet" else liquid()
    surfaces, bind = [], Engine.bind
    with monkeypatch.context() as patch:
        patch.setattr(
            Engine, "bind", lambda *a, **k: surfaces.append(bind(*a, **k)) or surfaces[-1]
        )
        context = started(atoms, bridge, ensemble, graphs=True)
        openmm.LocalEnergyMinimizer.minimize(context, maxIterations=10)
    for _ in range(50):
        context.getIntegrator().step(20)
        state = context.getState(positions=True, energy=True)
        atoms.positions = 10 * state.getPositions(asNumpy=True)._value
        if atoms.pbc.any():
            atoms.cell = 10 * state.getPeriodicBoxVectors(asNumpy=True)._value
        expected = Engine(device="cuda", compile="never")(Batch.from_atoms([atoms]))
        assert_close(state.getPotentialEnergy()._value / KJ_PER_MOL, expected.energy[0], 5e-3)
        assert_close(in_ev(context)[1], expected.forces, 2e-3)
    if bridge == "python":
        assert len(surfaces) == 1
        assert surfaces[0].replays > 800
    else:
        # A replay runs none of the module's operations.
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as plain:
            first = started(atoms, bridge, ensemble, graphs=False)
            first.getIntegrator().step(1)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as replayed:
            context.getIntegrator().step(1)
        assert [any(e.name == "aten::bmm" for e in p.events()) for p in (plain, replayed)] == [
            True,
            False,
        ]


def test_analysis_equals_the_cpu():
    frames = [molecule("Oc1ccncc1", seed=k) for k in range(5)]
    gpu, cpu = (nnpot.analyze(frames, device=device) for device in ("cuda", "cpu"))
    assert_close(gpu.rings["score"], cpu.rings["score"], 1e-4)
    assert_close(gpu.sites["score"], cpu.sites["score"], 0.05)
    relevances = (nnpot.explain(frames[0], device=device).atoms for device in ("cuda", "cpu"))
    assert_close(*relevances, 1e-4)


@pytest.mark.parametrize("compiled", [False, True])
def test_training_steps_equal_the_cpu(trained, compiled):
    batch = Batch.from_atoms([molecule(ASPIRIN, 0.08, seed=k) for k in range(40)])
    labels = Engine(trained, device="cpu", compile="never")(batch)
    labels = replace(labels, forces=1.2 * labels.forces)
    data, losses = Dataset(batch, labels, np.arange(40), np.full(40, "frame")), []
    for device in ("cuda", "cpu"):
        schedule = Schedule(steps=8, learning_rate=1e-4, compiled=compiled and device == "cuda")
        losses.append(train(nnpot.load().network.to(device), data, schedule).loss)
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
