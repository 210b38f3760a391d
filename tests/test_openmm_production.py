"""Both bridges under barostats, in copies and in exported files."""

import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import openmm
import pytest

import nnpot
from mm import KJ_PER_MOL, assert_like_ase, context_of, in_ev, topology_of
from nnpot_openmm import create_force, create_system
from nnpot_openmm.topologies import geometry
from samples import TRICLINIC, assert_close, exact, molecule, water_cell


def test_a_liquid_at_several_volumes(bridge, trained, engine):
    """Pitfall 8: compiled code and TorchScript against plain float64."""
    atoms = water_cell(1.5 * TRICLINIC, per_side=3)
    context = context_of(create_system(topology_of(atoms), bridge=bridge))
    for scale in (1.0, 0.95, 1.15):
        atoms.set_cell(scale * atoms.cell, scale_atoms=True)
        context.setPeriodicBoxVectors(*atoms.cell.array / 10)
        assert_like_ase(context, atoms, trained, 3e-4)


def test_a_slab_is_a_box_with_a_gap(bridge, trained):
    slab = water_cell()
    boxed = slab.copy()
    boxed.cell[2], slab.pbc = (0, 0, 20), (True, True, False)
    context = context_of(create_system(topology_of(boxed), bridge=bridge, dtype="float64"))
    assert_like_ase(context, slab, trained, 1e-6)


def test_the_slope_by_volume_is_ases_pressure(bridge):
    """Pitfall 10."""
    atoms, energies = water_cell(), []
    context = context_of(create_system(topology_of(atoms), bridge=bridge, dtype="float64"))
    for scale in (1 + 1e-5, 1 - 1e-5):
        context.setPeriodicBoxVectors(*scale * atoms.cell.array / 10)
        energies.append(in_ev(context, scale * atoms.positions)[0])
    slope = (energies[0] - energies[1]) / (6e-5 * atoms.get_volume())
    assert_close(slope, exact(atoms).get_stress()[:3].mean(), 1e-7)


def test_a_barostat_moves_single_atoms_and_leaves_no_stale_list(bridge, trained):
    """Pitfalls 9 and 11: moves are accepted and rejected, and the trajectory can be analysed."""
    atoms = water_cell()
    topology = topology_of(atoms)
    system = create_system(topology, bridge=bridge)
    system.addForce(barostat := openmm.MonteCarloBarostat(1, 300, 2))
    barostat.setRandomNumberSeed(1)
    context, frames = context_of(system), []
    assert len(context.getMolecules()) == len(atoms)
    context.setPositions(atoms.positions / 10)
    for _ in range(12):
        context.getIntegrator().step(2)
        state = context.getState(positions=True, enforcePeriodicBox=True)
        atoms.positions, atoms.cell = geometry(state)
        assert_close(in_ev(context)[1], exact(atoms).get_forces(), 2e-4)
        frames.append(atoms.copy())
    assert 1 < len({frame.get_volume() for frame in frames}) < len(frames)
    assert len(nnpot.analyze(frames, probes=[]).frames) == len(frames)


def test_two_forces_and_two_contexts_do_not_interfere(bridge):
    """Pitfall 19."""
    first, second = molecule("CO"), molecule("C[NH3+]")
    second.positions += 4
    both, system = first + second, openmm.System()
    for mass in both.get_masses():
        system.addParticle(mass)
    for atoms in (range(6), range(6, 14)):
        system.addForce(create_force(topology_of(both), atoms, bridge=bridge))
    expected = np.r_[exact(first).get_forces(), exact(second).get_forces()]
    assert_close(in_ev(context_of(system), both.positions)[1], expected, 1e-4)

    def ends(*scales):
        contexts = [context_of(system) for _ in scales]
        for context, scale in zip(contexts, scales, strict=True):
            context.setPositions(scale * both.positions / 10)
        for context in contexts * 5:
            context.getIntegrator().step(2)
        return [in_ev(context)[1] for context in contexts]

    assert_close(ends(1.0, 1.05), ends(1.0) + ends(1.05), 1e-3)


def test_a_checkpoint_continues_the_path_in_a_copied_system(bridge):
    """Pitfalls 17 and 18: the copy is made after the first step."""
    atoms = molecule("CO")
    system = create_system(topology_of(atoms), bridge=bridge, dtype="float64")
    context = context_of(system)
    context.setPositions(atoms.positions / 10)
    context.getIntegrator().step(5)
    other = context_of(pickle.loads(pickle.dumps(copy.deepcopy(system))))
    other.loadCheckpoint(context.createCheckpoint())
    for own in (context, other):
        own.getIntegrator().step(10)
    assert_close(in_ev(other)[1], in_ev(context)[1], 1e-9)


@pytest.mark.parametrize("periodic", [False, True])
def test_an_exported_file_needs_no_nnpot(periodic, tmp_path, bridge):
    atoms = water_cell() if periodic else molecule("C[NH3+]")
    nnpot.export(atoms, tmp_path / "model.pt")
    box = (atoms.cell.array / 10).tolist()
    script = f"""
import sys, torch
sys.modules["nnpot"] = sys.modules["nnpot_openmm"] = None
positions = torch.tensor({(atoms.positions / 10).tolist()}, requires_grad=True)
if {bridge == "torch"}:
    import openmm, openmmtorch
    system, force = openmm.System(), openmmtorch.TorchForce("model.pt")
    for _ in positions:
        system.addParticle(1)
    if {periodic}:
        system.setDefaultPeriodicBoxVectors(*{box})
        force.setUsesPeriodicBoundaryConditions(True)
    system.addForce(force)
    context = openmm.Context(system, openmm.VerletIntegrator(1))
    context.setPositions(positions.tolist())
    print(context.getState(forces=True).getForces(asNumpy=True)._value.tolist())
else:
    module = torch.jit._serialization.load("model.pt")
    module(positions, *[torch.tensor({box})] * {periodic}).backward()
    print((-positions.grad).tolist())
"""
    forces = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert_close(np.array(forces) / 10 / KJ_PER_MOL, exact(atoms).get_forces(), 2e-4)
