"""Trajectories that mdtraj reads by itself."""

from __future__ import annotations

import ctypes
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mdtraj
from mdtraj.formats.registry import FormatRegistry

RESTARTS = (".ncrst", ".inpcrd", ".rst7", ".restrt")
BINARY = (".dcd", ".xtc", ".trr", ".nc", ".ncdf", ".netcdf")
STDOUT = 1


def read_pieces(
    path: Path, top: mdtraj.Topology | None, n_frames: int
) -> Iterator[mdtraj.Trajectory]:
    """Of `n_frames` each, where the format allows."""
    options, ending = {} if top is None else {"top": top}, path.suffix.lower()
    if ending in BINARY:
        with open_binary(path) as file:
            while len(piece := file.read_as_traj(top, n_frames=n_frames)):
                yield piece
    # mdtraj's reader of chunks knows neither these formats nor endings in capitals.
    elif ending in (*RESTARTS, ".cif", ".pdbx") or ending != path.suffix:
        yield FormatRegistry.loaders[ending](str(path), **options)
    else:
        yield from mdtraj.iterload(str(path), n_frames, **options)


def count_frames(path: Path) -> int:
    """Without reading them; 0 where the format does not tell."""
    if path.suffix.lower() not in BINARY:
        return 0
    with open_binary(path) as file:
        return len(file)


@contextmanager
def open_binary(path: Path) -> Iterator[Any]:
    """mdtraj's file object. Its C readers take only ASCII paths, so others go by a link."""
    ending = path.suffix.lower()
    with tempfile.TemporaryDirectory() as folder:
        if not str(path).isascii():
            (link := Path(folder, f"link{ending}")).symlink_to(path.absolute())
            path = link
        with _without_c_output():
            file = FormatRegistry.fileobjects[ending](str(path))
        with file:
            yield file


@contextmanager
def _without_c_output() -> Iterator[None]:
    """The DCD reader describes each file on standard output, from C."""
    flush = ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush
    with open(os.devnull, "wb") as sink:
        flush(None)
        saved = os.dup(STDOUT)
        os.dup2(sink.fileno(), STDOUT)
        try:
            yield
        finally:
            flush(None)
            os.dup2(saved, STDOUT)
            os.close(saved)
