"""Langevin dynamics of aspirin in OpenMM, over whichever bridge is installed."""

import sys
from pathlib import Path

import openmm
from openmm import app, unit

from nnpot_openmm import create_system

pdb = app.PDBFile(str(Path(__file__).parents[1] / "trajectories/aspirin.pdb"))
system = create_system(pdb.topology)
integrator = openmm.LangevinMiddleIntegrator(
    300 * unit.kelvin, 5 / unit.picosecond, 1 * unit.femtosecond
)
simulation = app.Simulation(pdb.topology, system, integrator)
simulation.context.setPositions(pdb.positions)
simulation.context.setVelocitiesToTemperature(300 * unit.kelvin)
simulation.reporters.append(
    app.StateDataReporter(sys.stdout, 50, step=True, potentialEnergy=True, temperature=True)
)
simulation.step(200)
