"""Recording a function, autograd included, as one graph that serves every size of input."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental import symbolic_shapes as shapes
from torch.fx.experimental.proxy_tensor import make_fx

from nnpot.models.inputs import Inputs, Table

# Example sizes. No weight may have one of them, for that is how varying dimensions are recognised.
STRUCTURES, ATOMS, NEAR, FAR = 11, 211, 37, 67
Function = Callable[..., Sequence[Tensor]]


def example_inputs(dtype: torch.dtype, device: torch.device) -> Inputs:
    """Inputs of the example sizes, with harmless values."""

    def table(width: int) -> Table:
        neighbour, mirror = (torch.from_numpy(i).to(device) for i in np.indices((ATOMS, width)))
        offsets = torch.ones(3, ATOMS, width, dtype=torch.float64, device=device)
        return Table(neighbour.clone(), mirror.clone(), offsets)

    return Inputs(
        positions=torch.zeros(ATOMS, 3, dtype=torch.float64, device=device),
        species=torch.zeros(ATOMS, dtype=torch.int64, device=device),
        owner=torch.arange(ATOMS, device=device) % STRUCTURES,
        charge=torch.zeros(STRUCTURES, dtype=dtype, device=device),
        near=table(NEAR),
        far=table(FAR),
    )


def trace(function: Function, varying: Sequence[Tensor], fixed: Sequence[Tensor]) -> GraphModule:
    """The graph of ``function(*varying, *fixed)``. Example sizes in `varying` become symbols."""
    mode = FakeTensorMode(shape_env=shapes.ShapeEnv())

    def symbolic(tensor: Tensor, symbols: Sequence[int]) -> Tensor:
        kinds = [
            shapes.DimDynamic.DUCK if size in symbols else shapes.DimDynamic.STATIC
            for size in tensor.shape
        ]
        context: shapes.SymbolicContext = shapes.StatelessSymbolicContext(dynamic_sizes=kinds)
        return mode.from_tensor(tensor.detach(), symbolic_context=context)

    arguments = [symbolic(tensor, (STRUCTURES, ATOMS, NEAR, FAR)) for tensor in varying]
    arguments += [symbolic(tensor, ()) for tensor in fixed]
    graph = make_fx(lambda *tensors: tuple(function(*tensors)), tracing_mode="symbolic")(*arguments)
    for node in list(graph.graph.nodes):
        if node.target in (torch.ops.aten.detach.default, torch.ops.aten.alias.default):
            node.replace_all_uses_with(node.args[0])
    _join_products(graph.graph)
    graph.graph.eliminate_dead_code()
    graph.graph.set_codegen(torch.fx.graph.CodeGen())
    graph.recompile()
    return graph


def _join_products(graph: Graph) -> None:
    """Rewrite A @ B + C @ D as [A C] @ [B; D].

    Every layer adds such a product to the gradient of the basis, the largest array of all, and
    this way it is written and read once.
    """
    aten = torch.ops.aten
    for node in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        terms = [term for term in node.args if isinstance(term, Node) and len(term.users) == 1]
        if [term.target for term in terms] == [aten.bmm.default] * 2 and not node.kwargs:
            with graph.inserting_before(node):
                factors = tuple(
                    graph.call_function(aten.cat.default, ([term.args[k] for term in terms], 2 - k))
                    for k in (0, 1)
                )
            node.target, node.args = aten.bmm.default, factors


def compile_package(
    function: Function, varying: Sequence[Tensor], fixed: Sequence[Tensor], path: Path
) -> None:
    """Compile `function` with AOTInductor into the ``.pt2`` file `path`."""
    from torch._inductor import aot_compile
    from torch._inductor.package import package_aoti

    graph = trace(function, varying, fixed)
    arguments = tuple(tensor.detach() for tensor in (*varying, *fixed))
    options = {"cpp.threads": 1, "compile_threads": 1, "aot_inductor.package": True}
    # Precompiled headers take longer to make than one use saves, and 140 MB of temporary space.
    options["aot_inductor.precompile_headers"] = False
    # The sums over harmonics and radial functions then become part of the loop over neighbours.
    options["unroll_reductions_threshold"] = 13
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        files: Any = aot_compile(graph, arguments, options=options)
        package_aoti(str(path), files)
