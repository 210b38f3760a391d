"""Any model as the TorchScript module of a TorchForce."""

from __future__ import annotations

import torch

from nnpot.errors import InputError, reason_of
from nnpot.external.lookup import AnyEngine
from nnpot.external.modules import TorchModel
from nnpot.runtime import jit
from nnpot.runtime.engine import Engine
from nnpot.runtime.region import Region
from nnpot.runtime.scripted import EnergyAlone, ListedNetwork, RegionEnergy, SameTensors


def scripted_region(
    engine: AnyEngine, region: Region, *, with_forces: bool = True, for_graphs: bool = False
) -> torch.jit.ScriptModule:
    """The module of a region. It is periodic when it is called with a box."""
    if isinstance(engine, Engine):
        inner: torch.nn.Module = ListedNetwork(engine.model, region, engine.dtype, for_graphs)
    elif isinstance(engine, TorchModel):
        inner = engine.of(region.piece.graph.numbers, region.charge)
    else:
        raise InputError(
            f"{engine.name} is no torch module of atoms, so it cannot become a "
            "TorchForce. In a script, create_force can use it with bridge='python'."
        )
    module = RegionEnergy(inner, region)
    outer = SameTensors(module) if for_graphs else module
    try:
        return jit.script(outer if with_forces else EnergyAlone(module))
    except (RuntimeError, torch.jit.frontend.FrontendError) as error:
        raise InputError(
            f"TorchScript cannot compile the module ({reason_of(error)}). Use bridge='python'."
        ) from error
