"""A step on a GPU as a CUDA graph, with the copies to and from the host inside it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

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
        self._graph, side = torch.cuda.CUDAGraph(), _side_stream(device)
        side.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.device(device), torch.cuda.stream(side):
            # Libraries set themselves up at their first call on a stream, which cannot be recorded.
            self._received = step(self._positions)[0].cpu().pin_memory()
            self._graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._positions.copy_(self._sent, non_blocking=True)
                first, *self._others = step(self._positions)
                self._received.copy_(first, non_blocking=True)
            finally:
                self._graph.capture_end()
        self._device = device
        self._arrays = self._sent.numpy(), self._received.numpy()

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, Sequence[Tensor]]:
        """A copy of the first result, and the others on the device, valid until the next call."""
        sent, received = self._arrays
        sent[:] = positions
        self._graph.replay()
        torch.cuda.current_stream(self._device).synchronize()
        return received.copy(), self._others


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all recordings, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)
