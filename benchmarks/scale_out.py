"""Many molecules in one call against one by one, and all cores against one."""

import argparse
import itertools
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from ase import Atoms

import nnpot
import systems
from nnpot.analysis.relevance import energy_relevance
from nnpot.chemistry.smiles import embed, parse_smiles
from nnpot.external.lookup import find_external
from nnpot.runtime.engine import Engine
from nnpot.training.sampling.labelling import label_conformers
from nnpot.training.sampling.shards import Sampler, Shards
from nnpot.workers.pool import usable_cores
from nnpot.workers.sharing import Workers

ACYLS = "c1ccccc1 c1ccncc1 Cc1ccc(F)cc1 c1cccs1 C1CCOCC1 c1ccc(OC)cc1 CC(C)C c1cnc2ccccc2c1".split()
LINKS = "NCC N(C)CC NC(C)C OCC NCCC".split()
ENDS = "N1CCOCC1 c1ccccc1O Oc1ccccc1 n1ccnc1 S(=O)(=O)N(C)C".split()
AMIDES = [f"O=C({a}){b}{c}" for b, c, a in itertools.product(LINKS, ENDS, ACYLS)]
"""200 drug-like amides and esters."""


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def library(n_molecules):
    return [AMIDES[77 * k % len(AMIDES)] for k in range(n_molecules)]


def batched(args):
    """One by one is timed on at most 20 of the molecules. Building conformers is left out."""
    built = {smiles: embed(parse_smiles(smiles)) for smiles in set(library(args.molecules))}
    molecules = [built[smiles] for smiles in library(args.molecules)]
    print(f"{len(molecules)} molecules, {sum(map(len, molecules)):,} atoms, on {args.device}")
    options = {"model": nnpot.load(), "device": args.device}
    jobs = {
        "relax": partial(nnpot.relax, **options),
        "replicas": partial(nnpot.replicas, duration_ps=args.ps, minimise=False, **options),
    }
    for name, job in jobs.items():
        job(molecules[0])
        together = 1000 * seconds(partial(job, molecules)) / len(molecules)
        each = [1000 * seconds(partial(job, atoms)) for atoms in molecules[:20]]
        alone = sum(each) / len(each)
        print(
            f"{name:<10}one by one {alone:7.1f} ms a molecule, "
            f"in one call {together:7.1f} ms, {alone / together:.2f}x"
        )


def shared(args):
    """Always on the CPU, with the workers' start-up included."""
    imatinib, teacher = systems.build("imatinib"), find_external(args.teacher)
    steps = [Atoms(imatinib.numbers, own) for own in systems.dynamics(imatinib, 200)]
    frames = list(itertools.islice(itertools.cycle(steps), args.frames))
    sampler = Sampler(partial(label_conformers, [systems.build("aspirin")], teacher))

    def label(scheduler):
        with tempfile.TemporaryDirectory() as folder, Workers(scheduler) as workers:
            Shards(Path(folder), 0, 0).fill(args.labels, lambda: sampler, workers, lambda _: None)

    jobs = {
        "analyze": partial(nnpot.analyze, frames, charge=0, device="cpu"),
        "rank": partial(nnpot.rank, library(args.ranked), device="cpu"),
        "labelling": label,
    }
    for name, job in jobs.items():
        os.environ["OMP_NUM_THREADS"] = "1"
        one = seconds(partial(job, scheduler=None))
        del os.environ["OMP_NUM_THREADS"]
        many = seconds(partial(job, scheduler=args.scheduler))
        where = args.scheduler or f"{usable_cores()} cores"
        print(f"{name:<10}one core {one:6.1f} s, {where} {many:6.1f} s, {one / many:.2f}x")


def main():
    parts = {"batched": batched, "shared": shared}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--device", default="cpu", help="for relax and replicas")
    parser.add_argument("--molecules", type=int, default=200, help="for relax and replicas")
    parser.add_argument("--ps", type=float, default=0.05, help="of each replica")
    parser.add_argument("--frames", type=int, default=8000, help="of imatinib, to analyse")
    parser.add_argument("--ranked", type=int, default=40, help="molecules to rank")
    parser.add_argument("--labels", type=int, default=2400, help="of aspirin")
    parser.add_argument("--teacher", default="xtb", help="as for nnpot distill")
    parser.add_argument("--scheduler", help="a Dask cluster, in place of the local cores")
    args = parser.parse_args()
    torch.set_num_threads(1)
    Engine(device=args.device, compile="wait")
    if "shared" in args.parts:
        Engine(device="cpu", compile="wait").function(energy_relevance)
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
