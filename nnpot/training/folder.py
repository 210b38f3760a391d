"""A training run's folder, which only the same job may take up again."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from nnpot.errors import InputError
from nnpot.files import check_folder, replacing

MODEL_FILE, START_FILE, PLAN_FILE = "model.safetensors", "start.safetensors", "plan.json"
CHECKPOINT_FILE, LOCK_FILE = "checkpoint.pt", ".lock"
Plan = dict[str, Any]


def checksum(arrays: Iterable[np.ndarray]) -> int:
    """For a plan, of its data or its first weights."""
    return reduce(lambda total, array: zlib.crc32(array.tobytes(), total), arrays, 0)


def claim(folder: Path, plan: Plan, reconcile: Callable[[Plan], Plan] | None = None) -> FileLock:
    """Make the folder, or check that it holds this same job. Return its lock, which is held.

    `reconcile` is given the earlier plan, and returns the one to compare it with.
    """
    check_folder(folder, (), overwrite=False)
    record, plan = folder / PLAN_FILE, json.loads(json.dumps(plan))
    if record.is_file():
        earlier = json.loads(record.read_text(encoding="utf-8"))
        plan = plan if reconcile is None else reconcile(earlier)
        for name in (name for name in plan if earlier.get(name) != plan[name]):
            raise InputError(
                f"{folder} holds a run that differs in its {name.replace('_', ' ')}. Repeat its "
                "command to resume it, or choose another folder."
            )
    elif any(path.is_file() and path.name != LOCK_FILE for path in folder.rglob("*")):
        raise InputError(f"{folder} is not empty. Choose a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(record) as path:
        path.write_text(json.dumps(plan), encoding="utf-8")
    try:
        (lock := FileLock(folder / LOCK_FILE, blocking=False)).acquire()
    except Timeout:
        raise InputError(f"Another run is at work in {folder}. Wait for it to end.") from None
    return lock
