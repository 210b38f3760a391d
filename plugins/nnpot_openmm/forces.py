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
from nnpot.models.model import Model
from nnpot.models.storage import ModelLike, resolve
from nnpot.runtime.engine import Engine
from nnpot.runtime.programs import say_once
from nnpot_openmm.callback import Callback
from nnpot_openmm.region import Region, find_region, is_periodic, particle_indices

Bridge = Literal["auto", "torch", "python"]


def create_force(
    topology: app.Topology,
    atoms: Iterable[int] | None = None,
    *,
    model: ModelLike = None,
    charge: int | None = None,
    bridge: Bridge = "auto",
    device: str | torch.device = "auto",
    dtype: str | torch.dtype = "float32",
) -> openmm.Force:
    """The energy of whole molecules of a topology. It is periodic if the topology has a box.

    Parameters
    ----------
    atoms
        Particle indices, in any order. The default is all of them.
    model
        A model or its path. The default is the bundled model.
    charge
        The total charge of those atoms. The default is what the topology's formal charges, or else
        its bonds, imply.
    bridge
        ``"torch"`` for a TorchForce, ``"python"`` for a PythonForce, and ``"auto"`` for the first
        if openmm-torch is installed.
    device
        Where a PythonForce runs. A TorchForce runs on the Context's platform.
    """
    model = resolve(model)
    region = find_region(topology, particle_indices(topology, atoms), model, charge)
    return region_force(region, is_periodic(topology), model, bridge, device, dtype)


def region_force(
    region: Region,
    periodic: bool,
    model: Model,
    bridge: Bridge,
    device: str | torch.device,
    dtype: str | torch.dtype,
) -> openmm.Force:
    """`create_force`, for a region that has been checked."""
    if _uses_torchforce(bridge):
        from nnpot_openmm.scripted import scripted_region

        force = import_module("openmmtorch").TorchForce(scripted_region(model, region, dtype))
        force.setOutputsForces(True)
    else:
        engine = Engine(model, device=device, dtype=dtype)
        callback = Callback(engine, region.indices, region.graph.numbers, region.charge, periodic)
        force = openmm.PythonForce(callback)
    force.setUsesPeriodicBoundaryConditions(periodic)
    force.setName("nnpot")
    return force


def _uses_torchforce(bridge: Bridge) -> bool:
    if bridge not in get_args(Bridge):
        raise InputError(f"bridge is {bridge!r}. Use 'auto', 'torch' or 'python'.")
    if bridge == "python" or (bridge == "auto" and find_spec("openmmtorch") is None):
        return False
    try:
        import_module("openmmtorch")
    except (ImportError, OSError) as error:
        advice = (
            f"openmm-torch cannot be loaded ({error}). Install it from conda-forge together with "
            "PyTorch and OpenMM, since it is built against both, or use bridge='python'."
        )
        if bridge == "torch":
            raise InputError(advice) from error
        say_once(f"{advice} Using that now.")
        return False
    return True
