"""64 periodic waters at 300 K: are they a liquid of the right structure and density?"""

import argparse
from pathlib import Path

import numpy as np
import openmm
from ase import Atoms
from ase.units import bar
from openmm import unit

import systems
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.pairs import find_pairs
from nnpot.dynamics.langevin import Langevin, simulate
from nnpot.dynamics.relax import relax
from nnpot.external.lookup import find_external
from nnpot.reading.formats import plain_topology
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.units import BOLTZMANN
from nnpot_openmm import create_system


def density(model, atoms, picoseconds):
    """g/mL at 1 bar in OpenMM, over the second half of a run, and over each quarter of it."""
    topology = plain_topology(Graph.from_atoms(atoms)).to_openmm()
    for oxygen, *hydrogens in (residue.atoms() for residue in topology.residues()):
        for hydrogen in hydrogens:
            topology.addBond(oxygen, hydrogen)
    topology.setPeriodicBoxVectors(atoms.cell.array / 10)
    system = create_system(topology, model=model, bridge="python")
    system.addForce(openmm.MonteCarloBarostat(1.0, 300.0, 10))
    integrator = openmm.LangevinMiddleIntegrator(300.0, 2.0, 0.001)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(atoms.positions / 10)
    context.setVelocitiesToTemperature(300.0, 1)
    densities = []
    for _ in range(4 * round(picoseconds * 5)):
        integrator.step(50)
        volume = context.getState().getPeriodicBoxVolume().value_in_unit(unit.angstrom**3)
        densities.append(0.997 * atoms.get_volume() / volume)
    return np.mean(densities[len(densities) // 2 :]), np.reshape(densities, (4, -1)).mean(axis=1)


def droplet_pressures(engine, teacher, frames):
    """kbar for each of the two, from the virial of the 64 waters as a droplet without its box."""
    droplets = Batch.from_atoms([Atoms(f.numbers, _gathered(f)) for f in frames])
    return [
        np.vdot(potential.bind(droplets)(droplets.positions).forces, droplets.positions)
        / (3 * len(frames) * np.linalg.det(frames[0].cells[0]) * 1000 * bar)
        for potential in (engine, teacher)
    ]


def _gathered(frame):
    waters, edge = frame.positions.reshape(-1, 3, 3), frame.cells[0, 0, 0]
    return (waters - edge * np.floor(waters[:, :1] / edge)).reshape(-1, 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    parser.add_argument("--picoseconds", type=float, default=50.0, help="at constant volume")
    parser.add_argument("--npt", type=float, default=12.0, help="picoseconds at 1 bar, after that")
    parser.add_argument("--teacher", help="to compare its pressure: aimnet2, or its file")
    args = parser.parse_args()
    engine, box = Engine(args.model, compile="wait"), systems.water_box(64)
    start = relax(engine, Batch.from_atoms([box]), max_steps=20).batch
    settings = Langevin(duration_ps=args.picoseconds, save_every_fs=50, friction_per_ps=2)
    frames = [frame.batch for frame in simulate(engine, start, settings, at_minimum=True)]
    frames = frames[len(frames) // 5 :]

    edges, volume = np.arange(2.0, 6.01, 0.05), box.get_volume()
    distances = [find_pairs(f.positions[::3], 6.0, f.cells[0], f.pbc[0]).distances for f in frames]
    ideal = len(frames) * 64**2 / 2 * np.diff(4 / 3 * np.pi * edges**3) / volume
    g = np.histogram(np.concatenate(distances), edges)[0] / ideal
    moved = frames[-1].positions[::3] - frames[0].positions[::3]
    diffusion = moved.var(axis=0).mean() / (2 * 0.8 * args.picoseconds)
    plain = Engine(engine.model, compile="never")
    virials = [np.trace(plain.bind(f)(f.positions, virial=True).virial) for f in frames[::4]]
    pressure = (len(box) * BOLTZMANN * 300 - np.mean(virials) / 3) / volume
    intact = [len(f) for f in Graph.from_atoms(frames[-1].to_atoms()[0]).fragments].count(3)
    print(f"Intact waters: {intact} of 64")
    print(f"First O-O peak: {edges[g.argmax()] + 0.025:.2f} Å, height {g.max():.2f}")
    print(f"Diffusion coefficient: {diffusion:.2f} Å²/ps")
    print(f"Pressure: {pressure / bar:.0f} bar", flush=True)
    if args.teacher:
        own, taught = droplet_pressures(engine, find_external(args.teacher), frames[::20])
        print(f"The same frames as droplets: {own:.1f} kbar, and {taught:.1f} by the teacher")
    if args.npt:
        mean, quarters = density(engine.model, frames[-1].to_atoms()[0], args.npt)
        print(f"Density at 1 bar: {mean:.2f} g/mL; by quarters of the run, {quarters.round(2)}")


if __name__ == "__main__":
    main()
