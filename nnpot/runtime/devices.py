"""Choosing the device, the precision and the number of threads."""

from __future__ import annotations

import torch

from nnpot.errors import InputError

DTYPES = {"float32": torch.float32, "float64": torch.float64}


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


class one_thread:
    """Within the block torch uses one thread: for small work, waking more costs more."""

    __slots__ = ("_before",)

    def __enter__(self) -> None:
        self._before = torch.get_num_threads()
        if self._before > 1:
            torch.set_num_threads(1)

    def __exit__(self, *exception: object) -> None:
        if self._before > 1:
            torch.set_num_threads(self._before)
