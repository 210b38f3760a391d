"""Sending a function, with the model that it holds, to another process."""

from __future__ import annotations

import io
import pickle
import threading
import warnings
from typing import Any

import cloudpickle

_held = threading.local()
"""Each thread of a worker has its own copy of the job, as engines cannot be shared."""


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, part: object) -> Any:
        if getattr(getattr(part, "device", None), "type", None) == "cuda":
            raise pickle.PicklingError("it is on a GPU")
        # Copies of such an ASE calculator would read each other's output.
        if hasattr(part, "write_input") or hasattr(part, "write_inputfiles"):
            raise pickle.PicklingError("it works through files")
        return super().reducer_override(part)


def pack(job: object) -> bytes:
    """The job as bytes. It raises if a part of it cannot or should not leave this process."""
    file = io.BytesIO()
    # Asking every part for its device sets off deprecation warnings.
    with warnings.catch_warnings(action="ignore"):
        _Packer(file).dump(job)
    return file.getvalue()


class Unusable(Exception):
    """A worker cannot rebuild the job, as when it lacks one of its modules."""


def run(packed: bytes, item: object) -> Any:
    """Apply the job to an item. It is unpacked once for as long as it stays the same."""
    if getattr(_held, "packed", None) != packed:
        try:
            _held.job = pickle.loads(packed)
        except Exception as error:
            raise Unusable(f"{type(error).__name__}: {error}") from error
        _held.packed = packed
    return _held.job(item)
