"""Choosing the device, the precision and the number of threads."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from nnpot.errors import InputError

DTYPES = {"float32": torch.float32, "float64": torch.float64}
ATOMS_PER_THREAD = 90
"""With fewer, waking another thread costs more than it saves."""


def choose_device(device: str | torch.device) -> torch.device:
    """``"auto"`` is the GPU if PyTorch sees one."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(device).partition(":")
    if kind == "cpu" and index in ("", "0"):
        return torch.device("cpu")
    if kind != "cuda" or not (index == "" or index.isdecimal()):
        raise InputError(f"{device!r} is not a device. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"The device {device!r} was asked for, but PyTorch sees {torch.cuda.device_count()} "
            "GPUs. Use 'cpu', or install a CUDA build of torch."
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def choose_dtype(dtype: str | torch.dtype) -> torch.dtype:
    """The network's precision. Positions, forces and references are float64 in either case."""
    name = str(dtype).removeprefix("torch.")
    if name not in DTYPES:
        raise InputError(f"{dtype!r} is not a supported dtype. Use 'float32' or 'float64'.")
    return DTYPES[name]


@contextmanager
def full_precision() -> Iterator[None]:
    """Within the block a GPU multiplies in float32, even if the program has allowed TF32."""
    products = torch.backends.cuda.matmul
    if products.fp32_precision != "tf32":
        yield
        return
    products.fp32_precision = "ieee"
    try:
        yield
    finally:
        products.fp32_precision = "tf32"


class Threads:
    """A block in which torch has as many threads as suit `n_atoms`, or one if that is faster.

    Threads wait for each other many times in a call, so on a busy core one alone is much faster.
    If the same object is entered again and again, it times both and follows the winner.
    """

    RETRY = 100.0
    """The loser is tried again after this multiple of the time that it lost by, which costs 1%."""

    def __init__(self, n_atoms: int) -> None:
        self._most = max(1, n_atoms // ATOMS_PER_THREAD)
        self._seconds, self._alone, self._waited = [0.0, 0.0], False, 0.0
        self._cold_calls = 2
        self._before = self.used = 1
        self._started: float | None = None

    def __enter__(self) -> Threads:
        self._before = torch.get_num_threads()
        self.used = 1 if self._alone else min(self._most, self._before)
        if self.used != self._before:
            torch.set_num_threads(self.used)
        return self

    def start_clock(self) -> None:
        """What follows in the block is the same work in every call."""
        if self._most > 1 and self._before > 1:
            self._started = time.perf_counter()

    def __exit__(self, *exception: object) -> None:
        if self.used != self._before:
            torch.set_num_threads(self._before)
        if self._started is not None:
            self.learn(time.perf_counter() - self._started)
            self._started = None

    def learn(self, seconds: float) -> None:
        """Choose for the next call, knowing that this one took so long."""
        if self._cold_calls:
            self._cold_calls -= 1
            return
        own, other = self._seconds[self._alone], self._seconds[not self._alone]
        # One slow call may be an accident, so it decides nothing unless it is very slow.
        own = min(seconds, 0.8 * own + 0.2 * seconds) if self._waited else seconds
        self._seconds[self._alone], self._waited = own, self._waited + seconds
        if self._waited > self.RETRY * (other - own):
            self._alone, self._waited = not self._alone, 0.0
