"""The energy and its forces as a TorchScript module, made from the same graph as compiled code."""

from __future__ import annotations

import contextlib
from functools import partial

import torch
from torch import Tensor
from torch.fx import GraphModule

from nnpot.files import replacing
from nnpot.models.base import EnergyNetwork
from nnpot.models.families import build_network
from nnpot.models.inputs import N_INPUTS
from nnpot.runtime import jit
from nnpot.runtime.forces import differentiate, weights_of
from nnpot.runtime.programs import Program
from nnpot.runtime.tracing import example_inputs, trace

CPU = torch.device("cpu")


def energies_and_forces(network: EnergyNetwork, *tensors: Tensor) -> tuple[Tensor, Tensor]:
    """The two results that an MD engine needs: eV [atoms] and eV/Å [atoms, 3]."""
    outputs, forces = differentiate(network, *tensors)
    return (outputs.learned + outputs.analytic).detach(), forces


def scripted_network(network: EnergyNetwork, dtype: torch.dtype) -> torch.jit.ScriptModule:
    """A module from the flattened inputs to `energies_and_forces`, which holds the weights."""
    path = Program.of(energies_and_forces, network.shape, dtype, CPU).path.with_suffix(".script")
    try:
        module = jit.load(path)
    except (ValueError, RuntimeError):
        module = jit.script(_scriptable(build_network(network.shape).to(dtype)))
        # Tracing takes seconds, so the result is kept if there is somewhere to keep it.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with replacing(path) as partial_path:
                partial_path.write_bytes(module.save_to_buffer())
    weights = weights_of(network).values()
    module.load_state_dict({f"weight{k}": weight.detach() for k, weight in enumerate(weights)})
    return module


def _scriptable(network: EnergyNetwork) -> GraphModule:
    """The traced graph, with its weights as buffers and nothing tied to one device."""
    weights = [weight.detach() for weight in weights_of(network).values()]
    inputs = example_inputs(weights[0].dtype, CPU).flatten()
    module = trace(partial(energies_and_forces, network), inputs, weights)
    graph = module.graph
    placeholders = graph.find_nodes(op="placeholder")
    with graph.inserting_before(placeholders[-1].next):
        device = graph.call_function(getattr, (placeholders[0], "device"))
        for index, node in enumerate(placeholders[N_INPUTS:]):
            module.register_buffer(f"weight{index}", weights[index])
            node.replace_all_uses_with(graph.get_attr(f"weight{index}"))
    for node in placeholders[N_INPUTS:]:
        graph.erase_node(node)
    for node in graph.nodes:
        if node.target is torch.ops.aten.sym_size.int:
            node.target = torch.ops.aten.size
        elif isinstance(node.target, torch._ops.OpOverload):
            node.target = node.target.overloadpacket
        if "device" in node.kwargs:
            node.update_kwarg("device", device)
        node.type = None
    module.recompile()
    return module
