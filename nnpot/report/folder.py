"""The output folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TextIO

import jinja2
import numpy as np
import pandas as pd
from ase import Atoms
from ase.data import chemical_symbols
from ase.io.cube import write_cube

from nnpot.analysis.results import Analysis
from nnpot.errors import SimulationError
from nnpot.files import check_folder, replacing
from nnpot.report.drawing import draw
from nnpot.report.tables import rankings

TABLES = ("rings", "sites", "residues", "atoms", "frames", "relevance", "explained", "surface")
CUBES = ("charge.cube", "atom.cube", *(f"atom_{symbol}.cube" for symbol in chemical_symbols))
RESULTS = ("report.html", *(f"{table}.csv" for table in TABLES), *CUBES)
FORMULA = r"^(?=\s*[-=+@])"
"""Text that a spreadsheet would run."""
TRAJECTORY = "trajectory.extxyz"


def write_folder(
    analysis: Analysis, folder: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write ``report.html``, the CSV files and the maps. Other files are left alone."""
    folder = Path(folder)
    check_folder(folder, RESULTS, overwrite=overwrite)
    page, tables = render(analysis), {name: getattr(analysis, name) for name in TABLES}
    maps = {f"{name.replace(':', '_')}.cube": grid for name, grid in analysis.maps.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_table(table, folder / f"{name}.csv")
    for name in set(CUBES) - set(maps):
        (folder / name).unlink(missing_ok=True)
    for name, (origin, spacing, values) in maps.items():
        cell = spacing * np.array(values.shape)
        boxed = Atoms(analysis.structure.numbers, analysis.structure.positions, cell=cell)
        with replacing(folder / name) as path, path.open("w", encoding="utf-8") as file:
            write_cube(file, boxed, values, origin, "nnpot: the probe's binding energy in kcal/mol")
    with replacing(folder / "report.html") as path:
        path.write_text(page, encoding="utf-8")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file, whole or not at all. Text like a formula gets an apostrophe."""
    for column in table.columns.intersection(["name", "note"]):
        table = table.assign(**{column: table[column].replace(FORMULA, "'", regex=True)})
    with replacing(path) as partial:
        table.to_csv(partial, index=table.index.name is not None, float_format="%.6f")


@contextmanager
def writing_trajectory(folder: Path) -> Iterator[TextIO]:
    """A new file with "unfinished" in its name, which becomes `TRAJECTORY` if the block succeeds.

    So a run that fails spares the results, and the remains, of those before it.
    """
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / f"unfinished{number}.extxyz" for number in count(1))
    path = next(path for path in paths if not os.path.lexists(path))
    with path.open("x", encoding="utf-8") as file:
        try:
            yield file
        except SimulationError as error:
            saved = f" The frames until then are in {path}." if file.tell() else ""
            raise SimulationError(f"{error}{saved}") from None
    path.replace(folder / TRAJECTORY)


def render(analysis: Analysis) -> str:
    """The HTML page, which needs no other file."""
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        analysis=analysis,
        rankings=rankings(analysis),
        drawing=draw(analysis),
        version=version("nnpot"),
    )
