"""Text files as lines, and the stretch of lines that holds one structure."""

from __future__ import annotations

import gzip
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nnpot.errors import InputError

MAX_INPUT_ATOMS = 5_000_000
"""In one frame, with all its solvent."""


class Record(NamedTuple):
    """One structure's `lines`, not yet parsed, in the format that `ending` names."""

    ending: str
    name: str
    lines: list[str]


def ending_of(path: str | os.PathLike[str]) -> str:
    """In lower case, and from before any ``.gz``."""
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def read_lines(path: Path) -> Iterator[str]:
    """Comments may hold any bytes, so those that are not UTF-8 become U+FFFD."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            if "\0" in line:
                raise InputError(
                    f'{path} is not UTF-8 text: it is UTF-16 ("Unicode text") or binary. '
                    "Save it as UTF-8."
                )
            yield line


def check_size(n_atoms: int) -> None:
    """Refuse a frame before time and memory are spent on it."""
    if n_atoms > MAX_INPUT_ATOMS:
        raise InputError(
            f"The input has {n_atoms:,} atoms or more, and the limit is {MAX_INPUT_ATOMS:,}. "
            "Write the part that matters to a file of its own."
        )
