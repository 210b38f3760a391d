"""The output folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pandas as pd
from ase.data import chemical_symbols

from nnpot.analysis.results import Analysis
from nnpot.errors import SimulationError
from nnpot.files import check_folder, replacing, unfinished
from nnpot.report.exports import write_map
from nnpot.report.page import render
from nnpot.report.stored import ARRAYS, DESCRIPTION, FORMULA, TABLES, cube_name, write_description

CUBES = ("charge.cube", "atom.cube", *(f"atom_{symbol}.cube" for symbol in chemical_symbols))
RESULTS = (
    "report.html",
    *(f"{table}.csv" for table in TABLES),
    *(DESCRIPTION, *(f"{array}.npy" for array in ARRAYS)),
    *CUBES,
)
TRAJECTORY = "trajectory.extxyz"


def write_folder(
    analysis: Analysis, folder: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write ``report.html``, the tables, the arrays and the maps. Other files are left alone."""
    folder = Path(folder)
    check_folder(folder, RESULTS, overwrite=overwrite)
    page, tables = render(analysis), {name: getattr(analysis, name) for name in TABLES}
    maps = {cube_name(probe): probe for probe in analysis.maps}
    folder.mkdir(parents=True, exist_ok=True)
    # Without its description, a folder that is half old and half new cannot be loaded.
    for name in {DESCRIPTION, *CUBES} - set(maps):
        (folder / name).unlink(missing_ok=True)
    for name, table in tables.items():
        write_table(table, folder / f"{name}.csv")
    for name, probe in maps.items():
        with replacing(folder / name) as path:
            write_map(analysis, path, probe)
    with replacing(folder / "report.html") as path:
        # A file's name may hold bytes that are no text.
        path.write_text(page, encoding="utf-8", errors="replace")
    write_description(analysis, folder)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file, whole or not at all. Text like a formula gets an apostrophe."""
    for column in table.columns.intersection(["name", "note"]):
        table = table.assign(**{column: table[column].replace(f"^{FORMULA}", "'", regex=True)})
    with replacing(path) as partial:
        table.to_csv(partial, index=table.index.name is not None, float_format="%.6f")


@contextmanager
def writing_trajectory(folder: Path) -> Iterator[TextIO]:
    """A new file with "unfinished" in its name, which becomes `TRAJECTORY` if the block succeeds.

    So a run that fails spares the results, and the remains, of those before it.
    """
    path = unfinished(folder, ".extxyz")
    with path.open("x", encoding="utf-8") as file:
        try:
            yield file
        except SimulationError as error:
            saved = f" The frames until then are in {path}." if file.tell() else ""
            raise SimulationError(f"{error}{saved}") from None
    path.replace(folder / TRAJECTORY)
