"""What the text formats that name their atoms share: PDB, GRO and MOL2."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import mdtraj
import numpy as np

from nnpot.errors import InputError
from nnpot.reading.records import Record
from nnpot.units import ANGSTROM_PER_NM


class Frame(NamedTuple):
    """One record's coordinates.

    Attributes
    ----------
    identity
        Equal for all the frames of one trajectory.
    positions : [atoms, 3], Å
    box : [6]
        Lengths in Å, and angles in degrees.
    """

    identity: object
    positions: np.ndarray
    box: np.ndarray


class NamedFormat(NamedTuple):
    """How to get the `names` and any box from the first record, and a `frame` from each."""

    names: Callable[[Record], mdtraj.Trajectory]
    frame: Callable[[Record], Frame]

    def pieces(
        self, records: Iterable[Record], top: mdtraj.Topology | None, n_frames: int
    ) -> Iterator[mdtraj.Trajectory]:
        """Of `n_frames` each. A `top` replaces the file's own names."""
        remaining = iter(records)
        if (head := next(remaining, None)) is None:
            return
        identity, first = self.frame(head).identity, self.names(head)
        frames = enumerate(map(self.frame, chain([head], remaining)))
        while group := dict(islice(frames, n_frames)):
            for index, frame in group.items():
                check_same(index, frame.identity == identity)
            positions = np.array([frame.positions for frame in group.values()])
            piece = mdtraj.Trajectory(positions / ANGSTROM_PER_NM, top or first.topology)
            if first.unitcell_lengths is not None:
                boxes = np.array([frame.box for frame in group.values()])
                piece.unitcell_lengths = boxes[:, :3] / ANGSTROM_PER_NM
                piece.unitcell_angles = boxes[:, 3:]
            yield piece


def check_same(index: int, same: bool) -> None:
    """Refuse the frame `index` unless it is the `same` molecule as the first."""
    if not same:
        raise InputError(
            f"Frame {index} has other atoms, bonds or charge than frame 0, so this is not one "
            "trajectory. Give one molecule at a time, or give the file to nnpot rank."
        )


def load_lines(
    lines: list[str], load: Callable[[str], mdtraj.Trajectory], ending: str
) -> mdtraj.Trajectory:
    """mdtraj reads only files."""
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, f"first{ending}")).write_text("".join(lines), "ascii", "replace")
        return load(str(copy))
