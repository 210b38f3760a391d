"""Write peptide.pdb and peptide.xtc: Gly-Tyr-Ser in TIP4P-Ew water with a sodium and a chloride.

It is 12 ps of Amber ff14SB in OpenMM at 300 K, with constrained bonds to hydrogen, in a triclinic
box. Molecules are wrapped atom by atom.
"""

import io
from pathlib import Path

import mdtraj
import numpy as np
import openmm
from openmm import app, unit
from rdkit import Chem
from rdkit.Chem import rdDistGeom

HERE = Path(__file__).parent

peptide = Chem.AddHs(Chem.MolFromSequence("GYS"))
rdDistGeom.EmbedMolecule(peptide, randomSeed=1)
start = app.PDBFile(io.StringIO(Chem.MolToPDBBlock(Chem.RemoveHs(peptide), flavor=2)))
field = app.ForceField("amber14-all.xml", "amber14/tip4pew.xml")
modeller = app.Modeller(start.topology, start.positions)
modeller.addHydrogens(field)
cell = np.array([[2.2, 0, 0], [0.4, 2.1, 0], [-0.3, 0.5, 2.1]])
box = [openmm.Vec3(*vector) for vector in cell]
modeller.addSolvent(field, "tip4pew", boxVectors=box, ionicStrength=0.2 * unit.molar)
system = field.createSystem(modeller.topology, app.PME, 0.9, constraints=app.HBonds)
simulation = app.Simulation(
    modeller.topology, system, openmm.LangevinMiddleIntegrator(300, 5, 0.002)
)
simulation.context.setPositions(modeller.positions)
simulation.minimizeEnergy(maxIterations=100)
simulation.step(1000)
frames = []
for _ in range(20):
    simulation.step(250)
    frames.append(
        simulation.context.getState(positions=True).getPositions(asNumpy=True) / unit.nanometer
    )

wrapped = (np.array(frames) @ np.linalg.inv(cell)) % 1 @ cell
trajectory = mdtraj.Trajectory(wrapped, mdtraj.Topology.from_openmm(modeller.topology))
trajectory.unitcell_vectors = np.array([cell] * len(frames))
trajectory[0].save(HERE / "peptide.pdb")
trajectory.save(HERE / "peptide.xtc")
