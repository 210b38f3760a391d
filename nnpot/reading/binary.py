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
        with _opened(path) as file:
            while len(piece := file.read_as_traj(top, n_frames=n_frames)):
                yield piece
    # mdtraj's reader of chunks does not know these formats.
    elif ending in (*RESTARTS, ".cif", ".pdbx"):
        yield FormatRegistry.loaders[ending](str(path), **options)
    else:
        with plainly_named(path) as name:
            yield from mdtraj.iterload(name, n_frames, **options)


def count_frames(path: Path) -> int:
    """Without reading them; 0 where the format does not tell."""
    if path.suffix.lower() not in BINARY:
        return 0
    with _opened(path) as file:
        return len(file)


@contextmanager
def plainly_named(path: Path) -> Iterator[str]:
    """The path, or a link to it: mdtraj takes neither accents nor endings in capitals."""
    if str(path).isascii() and path.suffix.islower():
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        ending = "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()
        (link := Path(folder, f"link{ending}")).symlink_to(path.absolute())
        yield str(link)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with plainly_named(path) as name:
        with _without_c_output():
            file = FormatRegistry.fileobjects[path.suffix.lower()](name)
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
