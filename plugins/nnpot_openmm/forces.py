"""The model as an OpenMM force, over either bridge."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, get_args

import openmm
import torch
from openmm import app

from nnpot.errors import InputError
from nnpot.external.export import scripted_region
from nnpot.external.lookup import AnyEngine, AnyModel, open_engine
from nnpot.runtime.programs import say_once
from nnpot.runtime.region import Region
from nnpot_openmm.callback import Callback
from nnpot_openmm.topologies import is_periodic, particle_indices, region_of

NAME = "nnpot"
Bridge = Literal["auto", "torch", "graph", "python"]


def create_force(
    topology: app.Topology,
    atoms: Iterable[int] | None = None,
    *,
    model: AnyModel = None,
    charge: int | None = None,
    bridge: Bridge = "auto",
    device: str | torch.device = "auto",
    dtype: str | torch.dtype = "float32",
) -> openmm.Force:
    """The energy of some atoms of a topology. It is periodic if the topology has a box.

    Parameters
    ----------
    atoms
        Particle indices, in any order. The default is all. Cut bonds get link hydrogens.
    model
        A model or its path, an ASE calculator, or a torch module. The default is the bundled model.
    charge
        The total charge of those atoms. The default is what the topology's formal charges, or else
        its bonds, imply.
    bridge
        ``"torch"`` for a TorchForce, ``"python"`` for a PythonForce, and ``"auto"`` for the first
        if openmm-torch is installed and the model is nnpot's. ``"graph"`` is a TorchForce that runs
        as a CUDA graph.
    device
        Where a PythonForce runs. A TorchForce runs on the Context's platform.
    """
    engine = open_engine(model, device=device, dtype=dtype)
    region = region_of(topology, particle_indices(topology, atoms), engine.model, charge)
    return region_force(region, is_periodic(topology), engine, bridge)


def region_force(region: Region, periodic: bool, engine: AnyEngine, bridge: Bridge) -> openmm.Force:
    """`create_force`, for a region that has been checked."""
    if _uses_torchforce("python" if bridge == "auto" and engine.model is None else bridge):
        module = scripted_region(engine, region, for_graphs=bridge == "graph")
        force = import_module("openmmtorch").TorchForce(module)
        force.setOutputsForces(True)
        if bridge == "graph":
            force.setProperty("useCUDAGraphs", "true")
    else:
        force = _python_force(region, periodic, engine)
    force.setUsesPeriodicBoundaryConditions(periodic)
    force.setName(NAME)
    return force


def _python_force(region: Region, periodic: bool, engine: AnyEngine) -> openmm.PythonForce:
    piece = region.piece
    # From OpenMM 8.6 on, the solvent's positions and forces need not be copied in each step.
    has_subsets = hasattr(openmm.PythonForce, "setParticles")
    links = (piece.holders, piece.cap_lengths) if len(piece.holders) else None
    callback = Callback(
        engine, piece.indices, piece.graph.numbers, region.charge, periodic, links, has_subsets
    )
    force = openmm.PythonForce(callback)
    if has_subsets:
        force.setParticles(piece.indices.tolist())
    return force


def _uses_torchforce(bridge: Bridge) -> bool:
    if bridge not in get_args(Bridge):
        raise InputError(f"bridge is {bridge!r}. Use 'auto', 'torch', 'graph' or 'python'.")
    if bridge == "python" or (bridge == "auto" and find_spec("openmmtorch") is None):
        return False
    try:
        import_module("openmmtorch")
    except (ImportError, OSError) as error:
        advice = (
            f"openmm-torch cannot be loaded ({error}). Install it from conda-forge together with "
            "PyTorch and OpenMM, since it is built against both, or use bridge='python'."
        )
        if bridge != "auto":
            raise InputError(advice) from error
        say_once(f"{advice} Using that now.")
        return False
    return True
