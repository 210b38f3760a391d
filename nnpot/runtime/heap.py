"""Keeping glibc from handing a call's arrays back to the system, to fault them in again."""

from __future__ import annotations

import ctypes
import platform
import weakref

import torch

TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4
"""The numbers of three settings of ``mallopt``."""
_alive: weakref.WeakSet[LargeArrays] = weakref.WeakSet()


def keep_small_arrays() -> None:
    """Once glibc has freed a large block, it keeps smaller ones. That saves a drug a quarter."""
    torch.empty(30 << 20, dtype=torch.uint8, device="cpu")


class LargeArrays:
    """While any of these lives, the process keeps all memory that it frees. Then it returns it."""

    def __init__(self) -> None:
        if platform.libc_ver()[0] == "glibc":
            _alive.add(self)
            _set({MMAP_MAX: 0, TRIM_THRESHOLD: -1})
            weakref.finalize(self, _release)


def _release() -> None:
    if not list(_alive):
        # glibc adjusts no threshold once one has been set. These are the ones that it would reach.
        _set({MMAP_MAX: 65536, MMAP_THRESHOLD: 32 << 20, TRIM_THRESHOLD: 64 << 20})
        ctypes.CDLL(None).malloc_trim(0)


def _set(settings: dict[int, int]) -> None:
    for setting, value in settings.items():
        ctypes.CDLL(None).mallopt(setting, value)
