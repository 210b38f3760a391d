"""Rewriting parts of the network's graph, so that they compile to faster code.

On a CPU the products over neighbours become loops that the compiler vectorises. Each is too small
to repay a call of BLAS, and the array of every basis function of every pair is never stored.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch._inductor.inductor_prims import force_stride_order
from torch._prims_common import make_contiguous_strides_for
from torch.fx import Graph, Node

from nnpot.models.geometry import Geometry
from nnpot.models.inputs import Table

aten = torch.ops.aten


def join_products(graph: Graph) -> None:
    """Rewrite A @ B + C @ D as [A C] @ [B; D].

    Every layer adds such a product to the gradient of the basis, the largest array of all, and
    this way it is written and read once.
    """
    for node in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        terms = [term for term in node.args if isinstance(term, Node) and len(term.users) == 1]
        if [term.target for term in terms] == [aten.bmm.default] * 2 and not node.kwargs:
            with graph.inserting_before(node):
                factors = tuple(
                    graph.call_function(aten.cat.default, ([term.args[k] for term in terms], 2 - k))
                    for k in (0, 1)
                )
            node.target, node.args = aten.bmm.default, factors


def simplify(graph: Graph) -> None:
    """Take divisions by constants, and lookups of a lookup, out of the loops over pairs.

    What several layers store is stored once.
    """
    stored: dict[Node, Node] = {}
    for node in graph.find_nodes(op="call_function", target=force_stride_order):
        if (first := stored.setdefault(node.all_input_nodes[0], node)) is not node:
            node.replace_all_uses_with(first)
    for node in graph.find_nodes(op="call_function", target=aten.div.Tensor):
        if isinstance(divisor := node.args[1], float | int):
            node.target, node.args = aten.mul.Tensor, (node.args[0], 1 / divisor)
    for node in graph.find_nodes(op="call_function", target=aten._unsafe_index.Tensor):
        values = node.all_input_nodes[0]
        if values.target is aten.index.Tensor and values.meta["val"].ndim == 1:
            with graph.inserting_before(node):
                node.update_arg(0, graph.call_function(force_stride_order, (values, [1])))


def project(geometry: Geometry, near: Table, sent: Tensor) -> Tensor:
    """`nnpot.models.geometry.project` from the factors of the basis, for first derivatives only."""
    # With its slots strided, the compiler vectorises the gradient's gather over the channels.
    messages = near._replace(mirror=_stored(near.mirror.T).T).gather(sent)
    return _Project.apply(geometry.harmonics, geometry.radial, messages).flatten(1, 2)


class _Project(torch.autograd.Function):
    """Each loop carries a sum for every harmonic, or for every radial function."""

    @staticmethod
    def forward(ctx: Any, harmonics: Tensor, radial: Tensor, messages: Tensor) -> Tensor:
        harmonics, radial, messages = map(_stored, (harmonics, radial, messages))
        ctx.save_for_backward(harmonics, radial, messages)
        # Each sum names the inner product anew. If they shared it, the compiler would store it.
        parts = harmonics[:, :, None, :, None].unbind(1)
        return _sums((part * (radial[..., None] * messages[:, None]) for part in parts), 2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        harmonics, radial, messages = ctx.saved_tensors
        across, gradient = _stored(messages.mT)[:, None], _stored(gradient)

        def by_factor(axis: int, other: Tensor) -> Tensor:
            parts, other = gradient[..., None].unbind(axis), other[:, :, None]
            return _sums((part * (other * across) for part in parts), (1, 2))

        pairs = zip(harmonics.unbind(1), gradient.unbind(1), strict=True)
        turned = sum(weight[:, :, None, None] * part[:, None] for weight, part in pairs)
        by_messages = _stored((radial.mT[..., None] * turned).sum(2))
        return by_factor(1, radial), by_factor(2, harmonics), by_messages


def _sums(terms: Iterable[Tensor], axes: int | tuple[int, ...]) -> Tensor:
    return _stored(torch.stack([term.sum(axes) for term in terms], 1))


def _stored(values: Tensor) -> Tensor:
    """Make the compiler write an array in this order, and not compute it again at each use."""
    return force_stride_order(values, make_contiguous_strides_for(values.shape))
