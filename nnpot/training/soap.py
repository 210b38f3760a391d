"""The SOAP optimiser: Adam in the eigenbasis of each matrix's gradient covariances.

The method is that of Vyas et al., arXiv:2409.11321.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.95, 0.99
REFRESH_EVERY = 25


class Soap(torch.optim.Optimizer):
    """Vectors are treated as matrices of one row."""

    def __init__(self, parameters: Iterable[Tensor], *, lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Apply the gradients."""
        for group in self.param_groups:
            for parameter in group["params"]:
                direction = _direction(self.state[parameter], torch.atleast_2d(parameter.grad))
                if parameter.ndim == 2:
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(direction.view_as(parameter), alpha=group["lr"])


def _direction(state: dict[str, Any], gradient: Tensor) -> Tensor:
    if not state:
        state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        for side, size in zip(("rows", "columns"), gradient.shape, strict=True):
            state[side] = gradient.new_zeros(size, size)
            state[f"{side}_basis"] = torch.eye(size, dtype=gradient.dtype, device=gradient.device)
    state["count"] += 1
    count, left, right = state["count"], state["rows_basis"], state["columns_basis"]

    rotated = left.T @ gradient @ right
    state["mean"].lerp_(gradient, 1 - MOMENTUM)
    state["square"].lerp_(rotated * rotated, 1 - MEMORY)
    scaled = (left.T @ state["mean"] @ right) / (state["square"].sqrt() + 1e-9)
    direction = left @ scaled @ right.T * ((1 - MEMORY**count) ** 0.5 / (1 - MOMENTUM**count))

    state["rows"].addmm_(gradient, gradient.T, beta=MEMORY)
    state["columns"].addmm_(gradient.T, gradient, beta=MEMORY)
    if count % REFRESH_EVERY == 0 or count < REFRESH_EVERY:
        _refresh(state)
    return direction


def _refresh(state: dict[str, Any]) -> None:
    """One power iteration on each basis, with the second moments carried over to it."""
    turns = []
    for side in ("rows", "columns"):
        old = state[f"{side}_basis"]
        image = state[side] @ old
        order = (old * image).sum(0).argsort(descending=True)
        state[f"{side}_basis"] = torch.linalg.qr(image[:, order]).Q.contiguous()
        turns.append((old.T @ state[f"{side}_basis"]).square())
    state["square"] = turns[0].T @ state["square"] @ turns[1]
