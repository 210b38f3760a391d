"""Toluene in 6,495 atoms of water: the cost and energy drift of ML/MM, beside the force field."""

import argparse
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import openmm
from openmm import app, unit

from nnpot.runtime.engine import Engine
from nnpot_openmm import create_mixed_system

TIMESTEP = 0.001
"""Picoseconds."""


def context_of(system, integrator, state):
    context = openmm.Context(system, integrator)
    context.setState(state)
    return context


def warmed(system, coordinates):
    """The file holds a minimum. This is its state after half a picosecond at 300 K."""
    integrator = openmm.LangevinMiddleIntegrator(300, 10, 0.002)
    context = openmm.Context(system, integrator)
    context.setPositions(coordinates.positions)
    context.setVelocitiesToTemperature(600, 1)
    integrator.step(250)
    return context.getState(positions=True, velocities=True)


def milliseconds(systems, state, rounds):
    """The median time of a Langevin step. The systems take turns, so that they share any noise."""
    contexts = {
        name: context_of(system, openmm.LangevinMiddleIntegrator(300, 1, TIMESTEP), state)
        for name, system in systems.items()
    }
    times = {name: [] for name in systems}
    for _ in range(rounds + 1):
        for name, context in contexts.items():
            start = time.perf_counter()
            context.getIntegrator().step(25)
            times[name].append(40 * (time.perf_counter() - start))
    return {name: np.median(own[1:]) for name, own in times.items()}


def drift(system, state, picoseconds):
    """The slope of the total energy, and its scatter about that line, in kJ/mol/ps and kJ/mol."""
    context, totals = context_of(system, openmm.VerletIntegrator(TIMESTEP), state), []
    for _ in range(round(picoseconds / (25 * TIMESTEP))):
        context.getIntegrator().step(25)
        now = context.getState(energy=True)
        totals.append((now.getPotentialEnergy() + now.getKineticEnergy()) / unit.kilojoule_per_mole)
    times = 25 * TIMESTEP * np.arange(len(totals))
    line = np.polynomial.Polynomial.fit(times, totals, 1).convert()
    return line.coef[1], np.std(totals - line(times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of reference data sets")
    parser.add_argument("--rounds", type=int, default=20, help="of 25 timed steps")
    parser.add_argument("--nve", type=float, default=5.0, help="picoseconds; 0 skips the drift")
    args = parser.parse_args()
    coordinates = app.AmberInpcrdFile(str(args.data / "files/toluene-explicit.rst7"))
    amber = app.AmberPrmtopFile(
        str(args.data / "files/toluene-explicit.prm7"), periodicBoxVectors=coordinates.boxVectors
    )
    systems = {"classical": amber.createSystem(app.PME, 0.9, constraints=app.HBonds)}
    Engine(compile="wait")
    for bridge in ["python", *["torch"] * bool(find_spec("openmmtorch"))]:
        systems[bridge] = create_mixed_system(
            amber.topology, systems["classical"], range(15), bridge=bridge
        )
    state = warmed(systems["classical"], coordinates)
    times = milliseconds(systems, state, args.rounds)
    print(f"OpenMM {openmm.__version__}")
    for name, system in systems.items():
        line = f"{name:<10}{times[name]:7.2f} ms a step{times[name] / times['classical']:6.2f}x"
        if args.nve:
            line += "  drift {:+.3f} kJ/mol/ps, scatter {:.2f}".format(
                *drift(system, state, args.nve)
            )
        print(line, flush=True)


if __name__ == "__main__":
    main()
