"""The part of `speed.py` that times each of nnpot's interfaces, with its peak memory."""

import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import openmm
import pandas as pd
import torch
from openmm import app
from torch.utils._python_dispatch import TorchDispatchMode

import nnpot
import systems
from nnpot.analysis.relevance import energy_relevance, propagate
from nnpot.progress import NS_PER_DAY
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.runtime.forces import differentiate
from nnpot.training.dataset import Dataset
from nnpot.training.loop import Schedule, train
from nnpot_ase import NNPotCalculator
from nnpot_openmm import create_system

PROBES = ("charge", "proton", "electrophile", "donor", "acceptor", "atom")


def force_call(atoms, frames, args):
    call = systems.through_ase(atoms, NNPotCalculator(device=args.device, compile="wait"))
    return systems.steady(call, frames, args.seconds)


def openmm_step(atoms, frames, args, bridge):
    """A whole step of Langevin dynamics, on the platform that `nnpot md` would choose."""
    if bridge != "python" and (not find_spec("openmmtorch") or len(atoms) > 10_000):
        return None
    if bridge == "graph" and args.device == "cpu":
        return None
    topology = app.Topology()
    residue = topology.addResidue("MOL", topology.addChain())
    for symbol in atoms.symbols:
        topology.addAtom(symbol, app.Element.getBySymbol(symbol), residue)
    if atoms.pbc.any():
        topology.setUnitCellDimensions(atoms.cell.lengths() / 10)
    system = create_system(topology, charge=0, bridge=bridge, device=args.device)
    integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.001)
    on_gpu = args.device != "cpu" and (bridge != "python" or len(atoms) > 1000)
    platform = openmm.Platform.getPlatformByName("CUDA" if on_gpu else "Reference")
    context = openmm.Context(system, integrator, platform)
    context.setPositions(frames[-1] / 10)
    context.setVelocitiesToTemperature(300, 1)
    steps = 8 if len(atoms) > 1000 else 50

    def run(positions):
        integrator.step(steps)
        context.getState(positions=on_gpu)

    return systems.milliseconds(run, frames, args.seconds, warm_up=1, at_least=1) / steps


def md_step(atoms, frames, args):
    if len(atoms) > 10_000:
        return None
    atoms = atoms.copy()
    atoms.positions, atoms.info["charge"] = frames[-1], 0
    duration = max(0.02, round(20 / len(atoms), 2)) * (1 if args.device == "cpu" else 5)
    with tempfile.TemporaryDirectory() as folder:
        run = nnpot.md(atoms, out=folder, device=args.device, duration_ps=duration, minimise=False)
    return 1000 * NS_PER_DAY / run.ns_per_day


def copies(atoms, frames, n_atoms):
    """A batch of about `n_atoms`, of the molecule's frames."""
    chosen = np.arange(n_atoms // len(atoms)) % len(frames)
    return Batch.of_frames(atoms.numbers, frames[chosen], 0)


def batched(atoms, frames, args):
    if atoms.pbc.any():
        return None
    batch = copies(atoms, frames, 4000 if args.device == "cpu" else 40_000)
    surface, moves = Engine(device=args.device, compile="wait").bind(batch), frames[:10] - frames[0]
    moved = batch.positions + np.tile(moves, (1, len(batch), 1))
    return systems.milliseconds(surface, moved, args.seconds, warm_up=6) / len(batch)


def relevance(atoms, frames, args):
    if len(atoms) > 10_000:
        return None
    engine, batch = Engine(device=args.device, compile="wait"), Batch.from_atoms([atoms])
    engine.function(energy_relevance)
    return systems.milliseconds(lambda x: propagate(engine, batch.moved(x)), frames, args.seconds)


def probe(atoms, frames, args, name):
    """`analyze` with one probe, on one geometry."""
    if atoms.pbc.any():
        return None
    atoms = atoms.copy()
    atoms.positions, start = frames[-1], time.perf_counter()
    nnpot.analyze(atoms, probes=[name], device=args.device)
    return 1000 * (time.perf_counter() - start)


def training(atoms, frames, args):
    """For each structure, with the optimiser."""
    if atoms.pbc.any():
        return None
    engine, batch = Engine(device=args.device, compile="wait"), copies(atoms, frames, 4000)
    data = Dataset(batch, engine(batch), np.arange(len(batch)), np.full(len(batch), "frame"))
    network, marks = nnpot.load().network.to(args.device), []
    train(
        network,
        data,
        Schedule(steps=30),
        on_step=lambda standing: marks.append((time.perf_counter(), standing.structures)),
    )
    seconds, structures = np.subtract(marks[-1], marks[9])
    return 1000 * seconds / structures


INTERFACES = {
    "Calculator": force_call,
    "OpenMM step, PythonForce": partial(openmm_step, bridge="python"),
    "OpenMM step, TorchForce": partial(openmm_step, bridge="torch"),
    "OpenMM step, TorchForce as a graph": partial(openmm_step, bridge="graph"),
    "md, a step": md_step,
    "batched, a structure": batched,
    "relevance": relevance,
    **{f"analyze, {name} probe": partial(probe, name=name) for name in PROBES},
    "training, a structure": training,
}


def with_peak(run, device):
    """What `run` returns, and meanwhile the process's largest MB: resident, or on the GPU."""
    if device != "cpu":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        return run(), torch.cuda.max_memory_reserved() / 1e6
    if not (status := Path("/proc/self/status")).exists():
        return run(), None
    status.with_name("clear_refs").write_text("5")
    return run(), int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1.024e-3


class Products(TorchDispatchMode):
    operations = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if function in (torch.ops.aten.mm.default, torch.ops.aten.bmm.default):
            self.operations += 2 * result.numel() * arguments[0].shape[-1]
        return result


def operations(atoms, frames):
    """In one call's matrix products, which leaves out the pair terms and the other arithmetic."""
    engine = Engine(device="cpu", compile="never")
    inputs = engine.inputs(Batch.from_atoms([atoms]).moved(frames[0]))
    with Products() as counter:
        differentiate(engine.network, *(t.to("meta") for t in inputs.flatten() + engine.weights))
    return counter.operations


def product_rate(device):
    """GFLOP/s of the faster of PyTorch's two libraries, on large float32 matrices."""
    size = 1024 if device == "cpu" else 8192
    matrix = torch.rand(size, size, device=device)
    operands = [matrix, matrix.to_mkldnn()] if device == "cpu" else [matrix]

    def multiply(operand, positions):
        product = torch.nn.functional.linear(operand, operand)
        return product.is_cuda and product[0, 0].item()

    best = min(systems.milliseconds(partial(multiply, x), np.zeros(3), 0.5) for x in operands)
    return 2e-6 * size**3 / best


def measure(cases, args):
    times, peaks = {}, {}
    for system, (atoms, frames) in cases.items():
        times[system], peaks[system] = {}, {}
        for name, interface in INTERFACES.items():
            if not args.only or any(word in name for word in args.only):
                found, peak = with_peak(partial(interface, atoms, frames, args), args.device)
                times[system][name], peaks[system][f"peak MB: {name}"] = found, found and peak
        if call := times[system].get("Calculator"):
            times[system]["Calculator, µs an atom"] = 1000 * call / len(atoms)
            times[system]["Calculator, GFLOP/s"] = operations(atoms, frames) / call / 1e6
    print(f"Large matrix products run at {product_rate(args.device):,.0f} GFLOP/s.")
    return pd.concat([pd.DataFrame(times), pd.DataFrame(peaks)]).astype(float).dropna(how="all")
