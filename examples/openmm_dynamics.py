"""Langevin dynamics of aspirin in OpenMM, on a TorchForce if openmm-torch is installed."""

import sys
from pathlib import Path

import openmm
from openmm import app, unit

from nnpot_openmm import AnalysisReporter, create_system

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
analysis = AnalysisReporter(None, 50)
simulation.reporters.append(analysis)
simulation.step(200)

print(type(system.getForce(0)).__name__)
print(analysis.table[["time_ps", "ring 4 5 6 7 8 9", "force_std"]])
