"""Trajectory and log files that hold whole frames only, and can be cut back to any of them."""

from __future__ import annotations

import contextlib
import io
import os
import struct
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import mdtraj
import numpy as np
from ase import Atoms
from ase.cell import Cell
from ase.io.extxyz import write_extxyz

from nnpot.errors import InputError
from nnpot.units import ANGSTROM_PER_NM

DCD_HEADER = 276
"""Bytes, as mdtraj writes it."""
DCD_TIME_UNIT = 48.88821
"""Femtoseconds."""


class Mark(NamedTuple):
    """A place in a file: its `size` in bytes, and the CRC-32 of the bytes just before."""

    size: int = 0
    checksum: int = 0


def check_marks(paths: Sequence[Path], marks: Sequence[Mark]) -> None:
    """Refuse files that were changed or replaced, before any is cut back."""
    for path, mark in zip(paths, marks, strict=True):
        if mark.size and not (path.is_file() and _mark(path, mark.size) == mark):
            raise InputError(
                f"{path} is missing, or has changed since the checkpoint. Put it back as it was, "
                "or start again in another folder."
            )


def _mark(path: Path, size: int) -> Mark:
    # The first bytes of a DCD file change with every frame.
    start = min(size, max(size - 512, 48))
    with path.open("rb") as file:
        file.seek(start)
        return Mark(size, zlib.crc32(file.read(size - start)))


class Growing:
    """A file that is cut back to `size` bytes, and then grows by whole records or not at all."""

    def __init__(self, path: Path, size: int) -> None:
        self._path = path
        self.size = size
        self._file = path.open("r+b" if size else "wb", buffering=0)
        self._file.truncate(size)

    def append(self, record: bytes) -> None:
        """If the disk is full, this raises and leaves the file as it was."""
        self._file.seek(self.size)
        try:
            rest = memoryview(record)
            while rest:
                rest = rest[self._file.write(rest) :]
        except BaseException:
            self._file.truncate(self.size)
            raise
        self.size += len(record)

    def mark(self) -> Mark:
        """Its end, once the disk has all of it."""
        os.fsync(self._file.fileno())
        return _mark(self._path, self.size)

    def close(self) -> None:
        """Release the file."""
        self._file.close()


class Trajectory(Growing):
    """Frames at multiples of `stride` steps, in the format that the path's ending names."""

    def __init__(self, path: Path, size: int, step: int, stride: int, timestep_fs: float) -> None:
        super().__init__(path, size)
        self._ending, self._stride, self._timestep_fs = path.suffix, stride, timestep_fs
        if size:
            self._count(step)

    def write(self, atoms: Atoms, step: int) -> None:
        """Add the frame of this step."""
        atoms.info.update(step=step, time_ps=step * self._timestep_fs / 1000)
        if self._ending == ".extxyz":
            self.append(extxyz_bytes(atoms))
        else:
            record = self._binary(atoms)
            self.append(record[DCD_HEADER:] if self._ending == ".dcd" and self.size else record)
        self._count(step)

    def _binary(self, atoms: Atoms) -> bytes:
        """A file of this one frame. mdtraj's writers cannot append, and take only paths."""
        frame = mdtraj.Trajectory(atoms.positions / ANGSTROM_PER_NM, None, [atoms.info["time_ps"]])
        if atoms.pbc.any():
            lengths, angles = np.split(Cell.cellpar(atoms.cell)[None], 2, axis=1)
            frame.unitcell_lengths, frame.unitcell_angles = lengths / ANGSTROM_PER_NM, angles
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"frame{self._ending}")
            # They do not always notice a full disk.
            with contextlib.suppress(OSError, RuntimeError, TypeError, ValueError):
                frame.save(str(path))
                if _is_whole(path, atoms):
                    return path.read_bytes()
        raise OSError(f"No frame can be written in {Path(folder).parent}. Make room there.")

    def _count(self, step: int) -> None:
        """A DCD file's header has the number of frames, and their steps."""
        if self._ending == ".dcd":
            n_frames, stride = step // self._stride, self._stride
            self._file.seek(8)
            self._file.write(
                struct.pack("=4i", n_frames, stride, stride, n_frames * stride % 2**31)
            )
            self._file.seek(44)
            self._file.write(struct.pack("=f", self._timestep_fs / DCD_TIME_UNIT))


def _is_whole(path: Path, atoms: Atoms) -> bool:
    if path.suffix == ".dcd":
        # An optional record of six doubles, and three of floats, each between two lengths.
        return path.stat().st_size == DCD_HEADER + 56 * atoms.pbc.any() + 3 * (8 + 4 * len(atoms))
    with mdtraj.open(str(path)) as file:
        return len(file.read()[0]) == 1


def extxyz_bytes(atoms: Atoms) -> bytes:
    """One frame of extended XYZ."""
    write_extxyz(text := io.StringIO(), [atoms])
    return text.getvalue().encode()
