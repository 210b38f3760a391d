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
from nnpot.errors import InputError, SimulationError
from nnpot.files import replacing
from nnpot.report.drawing import draw
from nnpot.report.tables import rankings

TABLES = ("rings", "sites", "residues", "atoms", "frames", "relevance", "explained", "surface")
CUBES = ("charge.cube", "atom.cube", *(f"atom_{symbol}.cube" for symbol in chemical_symbols))
RESULTS = ("report.html", *(f"{table}.csv" for table in TABLES), *CUBES)
FORMULA = r"^(?=\s*[-=+@])"
"""Text that a spreadsheet would run."""
TRAJECTORY = "trajectory.extxyz"


def check_folder(folder: Path, *, overwrite: bool, names: tuple[str, ...] = RESULTS) -> None:
    """Refuse, before any work is done, a folder that holds such files or cannot be written to."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not a folder that you can write to. Choose another.")
    taken = [name for name in names if os.path.lexists(folder / name)]
    if taken and not overwrite:
        raise InputError(
            f"{folder} already holds {taken[0]}. Choose another folder, or add --overwrite."
        )


def write_folder(
    analysis: Analysis, folder: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write ``report.html``, the CSV files and the maps. Other files are left alone."""
    folder = Path(folder)
    check_folder(folder, overwrite=overwrite)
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


def is_among(folder: Path, names: tuple[str, ...], source: str) -> bool:
    """Whether `source` is one of these files in the folder."""
    own = (folder / name for name in names)
    return os.path.isfile(source) and any(path.is_file() and path.samefile(source) for path in own)


def check_inputs(folder: Path, names: tuple[str, ...], *sources: str) -> None:
    """Refuse an input that writing these files would destroy."""
    for source in (source for source in sources if is_among(folder, names, source)):
        raise InputError(f"The job would replace its own input, {source}. Choose another folder.")


def render(analysis: Analysis) -> str:
    """The HTML page, which needs no other file."""
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        analysis=analysis,
        rankings=rankings(analysis),
        drawing=draw(analysis),
        version=version("nnpot"),
    )
