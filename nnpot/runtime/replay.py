"""A step on a GPU as a CUDA graph, with the copies to and from the host inside it."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor


class Replay:
    """Records ``step(positions)``, which may read nothing from the device.

    Every other tensor that it reads must stay where it is, though its values may change.
    """

    @torch.inference_mode(False)
    def __init__(
        self,
        step: Callable[[Tensor], Sequence[Tensor]],
        positions: np.ndarray,
        device: torch.device,
    ) -> None:
        self._sent = torch.from_numpy(positions).pin_memory()
        self._positions = self._sent.to(device)
        self._graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        side.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.device(device), torch.cuda.stream(side):
            # Libraries set themselves up at their first call on a stream, which cannot be recorded.
            self._received = step(self._positions)[0].cpu().pin_memory()
            with _recording(self._graph):
                self._positions.copy_(self._sent, non_blocking=True)
                first, *self._others = step(self._positions)
                self._received.copy_(first, non_blocking=True)
        self._device = device
        self._arrays = self._sent.numpy(), self._received.numpy()

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, Sequence[Tensor]]:
        """A copy of the first result, and the others on the device, valid until the next call."""
        sent, received = self._arrays
        sent[:] = positions
        self._graph.replay()
        torch.cuda.current_stream(self._device).synchronize()
        return received.copy(), self._others


@contextmanager
def _recording(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    """``torch.cuda.graph`` on the current stream, safe beside other graphs that come and go."""
    collects = gc.isenabled()
    # The end of another graph would spoil this one.
    gc.disable()
    # cuBLAS's workspace then lies in this graph's own memory, which no other can free.
    torch._C._cuda_clearCublasWorkspaces()
    try:
        with torch.cuda.graph(
            graph, stream=torch.cuda.current_stream(), capture_error_mode="thread_local"
        ):
            yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()
        if collects:
            gc.enable()
