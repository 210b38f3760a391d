"""GRO files, a frame at a time. mdtraj stops at a blank line, and at some titles."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import mdtraj
import numpy as np
from ase.geometry import cell_to_cellpar
from mdtraj.formats.gro import load_gro

from nnpot.reading.elements import element_by_name
from nnpot.reading.named import Frame, load_lines
from nnpot.reading.records import Record, check_size, read_lines
from nnpot.units import ANGSTROM_PER_NM

NAMES = 20
"""Columns before the coordinates."""
BOX_ORDER = [[0, 3, 4], [5, 1, 6], [7, 8, 2]]


def gro_records(path: Path) -> Iterator[Record]:
    """Each frame's atoms and box. Its title may be empty, or a number."""
    lines = filter(str.strip, read_lines(path))
    for title in lines:
        following = next(lines, "")
        count, rows = (following, []) if following.strip().isdigit() else (title, [following])
        if not count.strip().isdigit():
            raise ValueError(f"the number of atoms should follow {title.strip()[:60]!r}")
        check_size(int(count))
        rows += islice(lines, int(count) + 1 - len(rows))
        if len(rows) <= int(count) or len(rows[-1].split()) not in (3, 9):
            raise ValueError(f"a frame does not consist of {int(count)} atoms and a box")
        yield Record(".gro", title.strip(), rows)


def gro_names(record: Record) -> mdtraj.Trajectory:
    """The frame as mdtraj reads it, but for the elements."""
    first = load_lines([f"\n{len(record.lines) - 1}\n", *record.lines], load_gro, ".gro")
    for atom, line in zip(first.topology.atoms, record.lines, strict=False):
        atom.element = element_by_name(line[10:15].strip())
    return first


def gro_frame(record: Record) -> Frame:
    """The distance between two decimal points is the width of the columns."""
    *atoms, box = record.lines
    point = atoms[0].index(".", NAMES)
    width = atoms[0].index(".", point + 1) - point
    starts = range(NAMES, NAMES + 3 * width, width)
    positions = np.array([[line[k : k + width] for k in starts] for line in atoms], dtype=float)
    cell = np.array([*box.split(), *[0] * 6], dtype=float)[BOX_ORDER]
    identity = [line[10:15] for line in atoms]
    return Frame(identity, ANGSTROM_PER_NM * positions, cell_to_cellpar(ANGSTROM_PER_NM * cell))
