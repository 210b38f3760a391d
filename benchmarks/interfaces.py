"""Time nnpot through each interface, from small systems to large, on one thread.

Run it where openmm-torch is installed to include the TorchForce.
"""

import argparse
import os
import resource
import time
from importlib.util import find_spec

os.environ["OMP_NUM_THREADS"] = "1"

import openmm
import pandas as pd
from openmm import app

import nnpot
import systems
from nnpot_ase import NNPotCalculator
from nnpot_openmm import create_system

SYSTEMS = ["O", "aspirin", "imatinib", "water192", "water648", "water6000"]


def openmm_step(atoms, frames, bridge, seconds):
    """Milliseconds for a whole step of Langevin dynamics."""
    topology = app.Topology()
    residue = topology.addResidue("MOL", topology.addChain())
    for symbol in atoms.symbols:
        topology.addAtom(symbol, app.Element.getBySymbol(symbol), residue)
    if atoms.pbc.any():
        topology.setUnitCellDimensions(atoms.cell.lengths() / 10)
    system = create_system(topology, charge=atoms.info.get("charge", 0), bridge=bridge)
    integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.001)
    context = openmm.Context(
        system, integrator, openmm.Platform.getPlatformByName("CPU"), {"Threads": "1"}
    )
    context.setPositions(frames[-1] / 10)
    context.setVelocitiesToTemperature(300, 1)
    return systems.milliseconds(lambda positions: integrator.step(1), frames, seconds)


def timings(atoms, seconds):
    frames = systems.dynamics(atoms, 60 if len(atoms) < 1000 else 12)
    call = systems.through_ase(atoms, NNPotCalculator(compile="wait"))
    row = {"atoms": len(atoms), "ASE": systems.milliseconds(call, frames, seconds)}
    row["PythonForce"] = openmm_step(atoms, frames, "python", seconds)
    if find_spec("openmmtorch"):
        row["TorchForce"] = openmm_step(atoms, frames, "torch", seconds)
    if not atoms.pbc.any():
        row["explain"] = systems.milliseconds(
            lambda positions: nnpot.explain(atoms), frames, seconds
        )
        trajectory = [atoms.copy() for _ in range(1000)]
        for index, frame in enumerate(trajectory):
            frame.positions = frames[index % len(frames)]
        start = time.perf_counter()
        nnpot.analyze(trajectory, probes=["charge"])
        row["analyze, a frame"] = time.perf_counter() - start
    row["peak MB so far"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="+", default=SYSTEMS, help="names, SMILES or waterN")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each entry")
    args = parser.parse_args()
    rows = {name: timings(systems.build(name), args.seconds) for name in args.systems}
    print("Milliseconds")
    print(pd.DataFrame.from_dict(rows, orient="index").round(2).to_string(na_rep="-"))


if __name__ == "__main__":
    main()
