"""The processes that ``torchrun`` starts, which train one model together."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from nnpot.errors import NNPotError
from nnpot.runtime.devices import choose_device

Result = TypeVar("Result")
PATIENCE = timedelta(days=20)
"""The others wait while the first labels. If it dies, ``torchrun`` ends them."""


def launched() -> bool:
    """Whether ``torchrun`` started this process as one of several."""
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", "1")) > 1


def is_first() -> bool:
    """Whether this process is the one that writes and reports."""
    return not launched() or os.environ["RANK"] == "0"


def own_device(device: str | torch.device) -> torch.device:
    """`choose_device`, where each process of a machine has its own GPU unless one is named."""
    chosen = choose_device(device)
    if launched() and chosen.type == "cuda":
        if ":" not in str(device):
            chosen = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(chosen)
    return chosen


@dataclass(frozen=True)
class Team:
    """This process among `size`. All of them must call the same methods in the same order."""

    rank: int = 0
    size: int = 1
    _on_host: Any = None
    _on_device: Any = None

    @staticmethod
    @cache
    def join(device: torch.device) -> Team:
        """Those that were launched together, or this process alone."""
        if not launched():
            return Team()
        if not dist.is_initialized():
            dist.init_process_group("gloo")
            atexit.register(_leave)
        on_host = dist.new_group(backend="gloo", timeout=PATIENCE)
        on_device = on_host
        if device.type == "cuda":
            on_device = dist.new_group(backend="nccl", timeout=PATIENCE)
        return Team(dist.get_rank(), dist.get_world_size(), on_host, on_device)

    def lead(self, work: Callable[[], Result]) -> Result:
        """Only the first process does the work, and all get its result or its error."""
        if self.size == 1:
            return work()
        message: list[Any] = [None, None]
        if self.rank == 0:
            try:
                message[0] = work()
            except NNPotError as error:
                message[1] = error
        received = list(message)
        dist.broadcast_object_list(received, 0, self._on_host)
        result, failure = received if self.rank else message
        if failure is not None:
            raise failure
        return result

    def total(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Each tensor summed over the processes, in one exchange."""
        if self.size == 1:
            return tensors
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        dist.all_reduce(flat, group=self._on_device)
        parts = flat.split([tensor.numel() for tensor in tensors])
        return [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)]

    def largest(self, value: float) -> float:
        """The largest of the processes' values."""
        if self.size == 1:
            return value
        held = torch.tensor(value, dtype=torch.float64, device="cpu")
        dist.all_reduce(held, dist.ReduceOp.MAX, self._on_host)
        return float(held)

    def follow(self, tensors: Sequence[Tensor]) -> None:
        """Give these tensors the first process's values, in place."""
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor, 0, self._on_device)


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
