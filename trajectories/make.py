"""Write the samples in this folder: 2 ps of aspirin at 300 K in vacuum, on the bundled model."""

import subprocess
import sys
import tempfile
from pathlib import Path

import ase.io
import mdtraj
from rdkit import Chem

from nnpot.chemistry.smiles import parse_smiles

SMILES, HERE = "CC(=O)Oc1ccccc1C(=O)O", Path(__file__).parent

with tempfile.TemporaryDirectory() as folder:
    command = ["run", SMILES, "--time", "2", "--probes", "none", "--out", folder]
    subprocess.run([sys.executable, "-m", "nnpot", *command], check=True)
    frames = ase.io.read(Path(folder) / "trajectory.extxyz", ":")

molecule, conformer = parse_smiles(SMILES), Chem.Conformer(len(frames[0]))
conformer.SetPositions(frames[0].positions)
molecule.AddConformer(conformer)
# Each bond once, whatever its order.
Chem.MolToPDBFile(molecule, str(HERE / "aspirin.pdb"), flavor=8)
positions, times = [a.positions / 10 for a in frames], [a.info["time_ps"] for a in frames]
topology = mdtraj.load_topology(HERE / "aspirin.pdb")
mdtraj.Trajectory(positions, topology, times).save(HERE / "aspirin.xtc")
