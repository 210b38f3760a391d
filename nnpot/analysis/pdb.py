"""PDB files of many models, a few frames at a time and each with its own box.

mdtraj reads all models at once and gives them one box, so here it names the atoms of the first.
"""

from __future__ import annotations

import gzip
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import mdtraj
import numpy as np

from nnpot.units import ANGSTROM_PER_NM

ATOM = ("ATOM", "HETATM")


def read_pdb(path: Path, top: mdtraj.Topology | None, n_frames: int) -> Iterator[mdtraj.Trajectory]:
    """Pieces of `n_frames` models."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        models = _models(file)
        head, box = next(models, ([], ""))
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, "first.pdb")).write_text("".join(head), "ascii", "replace")
            first = mdtraj.load_pdb(str(copy))
        rows = _main_locations([line for line in head if line.startswith(ATOM)])
        remaining = chain([(head, box)], models)
        while group := list(islice(remaining, n_frames)):
            positions = np.array([_positions(lines, rows) for lines, _ in group])
            piece = mdtraj.Trajectory(positions / ANGSTROM_PER_NM, top or first.topology)
            if first.unitcell_lengths is not None:
                cells = np.array([box[6:54].split() for _, box in group], dtype=float)
                piece.unitcell_lengths = cells[:, :3] / ANGSTROM_PER_NM
                piece.unitcell_angles = cells[:, 3:]
            yield piece


def _models(file: Iterable[str]) -> Iterator[tuple[list[str], str]]:
    """The lines of each model that has atoms, and the last CRYST1 line until its end."""
    lines: list[str] = []
    box, has_atoms = "", False
    for line in chain(file, ["END"]):
        if has_atoms and line.startswith(("END", "MODEL")):
            yield lines, box
            lines, has_atoms = [], False
        elif line.startswith((*ATOM, "TER", "CONECT", "CRYST1")):
            lines.append(line)
            has_atoms |= line.startswith(ATOM)
            box = line if line.startswith("CRYST1") else box


def _main_locations(atoms: list[str]) -> np.ndarray:
    """[atom lines] False for the second and later locations of a disordered atom."""
    first: dict[str, int] = {}
    keys = (
        line[12:16] + line[21:27] if line[16] != " " else str(k) for k, line in enumerate(atoms)
    )
    return np.array([first.setdefault(key, row) == row for row, key in enumerate(keys)])


def _positions(lines: list[str], rows: np.ndarray) -> np.ndarray:
    fields = [(line[30:38], line[38:46], line[46:54]) for line in lines if line.startswith(ATOM)]
    if len(fields) != len(rows):
        raise ValueError(f"one model has {len(fields)} atoms, and the first has {len(rows)}")
    return np.array(fields, dtype=float)[rows]
