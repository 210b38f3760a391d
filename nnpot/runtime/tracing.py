"""Recording a function, autograd included, as one graph that serves every size of input."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental import symbolic_shapes as shapes
from torch.fx.experimental.proxy_tensor import make_fx

from nnpot.models.inputs import Inputs, Table
from nnpot.runtime.rewrites import join_products, simplify

# Example sizes. No weight may have one of them, for that is how varying dimensions are recognised.
STRUCTURES, ATOMS, NEAR, FAR = 11, 211, 37, 67
Function = Callable[..., Sequence[Tensor]]
OPTIONS: dict[str, Any] = {
    "aot_inductor.package": True,
    # Precompiled headers take longer to make than one use saves, and 140 MB of temporary space.
    "aot_inductor.precompile_headers": False,
    "compile_threads": 1,
    "cpp.threads": 1,
    # The sums over harmonics and radial functions then become part of the loop over neighbours.
    "unroll_reductions_threshold": 13,
}
LOOP_OPTIONS = {
    "cpp.enable_floating_point_contract_flag": "fast",
    "unroll_reductions_threshold": 10,
    # Or the sum over harmonics in the gradient of the messages would be stored for every pair.
    "realize_acc_reads_threshold": 20,
    "realize_opcount_threshold": 50,
}
THREAD_OPTIONS = {"cpp.dynamic_threads": True, "cpp.threads": 2}
LOOP_FLAGS = ["fschedule-insns", "fsched-pressure", "-param=max-unswitch-insns=500"]
"""For GCC. Without them the nine or twelve sums of a loop do not stay in AVX2's 16 registers."""


def example_inputs(dtype: torch.dtype, device: torch.device) -> Inputs:
    """Inputs of the example sizes, with harmless values."""

    def table(width: int, precision: torch.dtype) -> Table:
        indices = torch.zeros(ATOMS, width, dtype=torch.int32, device=device)
        offsets = torch.ones(3, ATOMS, width, dtype=precision, device=device)
        return Table(indices, indices.clone(), offsets)

    return Inputs(
        positions=torch.zeros(ATOMS, 3, dtype=torch.float64, device=device),
        species=torch.zeros(ATOMS, dtype=torch.int64, device=device),
        owner=torch.arange(ATOMS, device=device) % STRUCTURES,
        charge=torch.zeros(STRUCTURES, dtype=dtype, device=device),
        near=table(NEAR, torch.float64),
        far=table(FAR, dtype),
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
    join_products(graph.graph)
    graph.graph.eliminate_dead_code()
    graph.graph.set_codegen(torch.fx.graph.CodeGen())
    graph.recompile()
    return graph


def compile_package(
    function: Function,
    varying: Sequence[Tensor],
    fixed: Sequence[Tensor],
    path: Path,
    *,
    loops: bool,
    threaded: bool,
) -> None:
    """Compile `function` with AOTInductor into the ``.pt2`` file `path`.

    `loops` says that it uses `nnpot.runtime.rewrites.project`, and `threaded` shares out its loops.
    """
    from torch._inductor import aot_compile, cpp_builder
    from torch._inductor.codegen.cpp import CppScheduling
    from torch._inductor.package import package_aoti

    graph = trace(function, varying, fixed)
    simplify(graph.graph)
    graph.graph.eliminate_dead_code()
    graph.recompile()
    options = OPTIONS | (LOOP_OPTIONS if loops else {}) | (THREAD_OPTIONS if threaded else {})
    arguments = tuple(tensor.detach() for tensor in (*varying, *fixed))
    # PyTorch has no option for more flags.
    flags = cpp_builder._get_ffast_math_flags() + LOOP_FLAGS * (loops and cpp_builder.is_gcc())
    with (
        warnings.catch_warnings(action="ignore", category=FutureWarning),
        patch.object(cpp_builder, "_get_ffast_math_flags", flags.copy),
        # Or one function would take many loops, and hold all their arrays at once.
        patch.object(CppScheduling, "MAX_FUSED_KERNEL_ARGS_NUM", 0 if loops else 500),
    ):
        files: Any = aot_compile(graph, arguments, options=options)
        package_aoti(str(path), files)
