"""Time nnpot beside its peers, through every interface, on threads, and from a cold process.

Everything runs along the same 1 fs steps of dynamics, on one thread unless a row says otherwise.
Run it where openmm-torch is installed to include the TorchForce.
"""

import argparse
import os
import warnings
from importlib.metadata import distributions
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import torch

import force_call
import interfaces
import machine
import systems
from nnpot.runtime.devices import choose_device

SYSTEMS = ["aspirin", "imatinib", "peptide", "water648", "water6000", "water50000"]
# The peers come last, since the memory that they leave would count as nnpot's.
PARTS = {
    "start": machine.start_up,
    "interfaces": interfaces.measure,
    "threads": machine.threads,
    "peers": force_call.measure,
}
TIMED = ("torch", "ase", "openmm", "torchani", "schnetpack", "tblite")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--systems", nargs="+", default=SYSTEMS, help="names, SMILES or waterN")
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    parser.add_argument("--only", nargs="+", help="interfaces with one of these words in the name")
    parser.add_argument("--teacher", type=Path, help="AIMNet2's file; see docs/model.md")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each entry and round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--csv", type=Path, help="also write the peers' table here")
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    args.device, cases = str(choose_device(args.device)), {}
    versions = {f"{d.name} {d.version}" for d in distributions() if d.name.lower() in TIMED}
    where = "CPU" if args.device == "cpu" else torch.cuda.get_device_name(args.device)
    print(f"Milliseconds, on {where}, with {', '.join(sorted(versions))}", flush=True)
    for name in args.systems:
        atoms = systems.build(name)
        n_frames = 20 if args.device == "cpu" and len(atoms) > 1000 else 100
        cases[f"{name}, {len(atoms)}"] = atoms, systems.dynamics(atoms, n_frames, args.device)
    for part in args.parts:
        table = PARTS[part](cases, args)
        text = table.to_string(na_rep="-", float_format=lambda x: f"{x:.{3 if x < 10 else 1}f}")
        print(f"\n{text}\n", flush=True)


if __name__ == "__main__":
    main()
