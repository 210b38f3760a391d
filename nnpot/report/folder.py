"""The output folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TextIO

import jinja2

from nnpot.analysis.results import Analysis
from nnpot.errors import InputError, SimulationError
from nnpot.files import replacing
from nnpot.report.drawing import draw
from nnpot.report.tables import rankings

TABLES = ("rings", "sites", "atoms", "frames", "relevance")
RESULTS = ("report.html", *(f"{table}.csv" for table in TABLES))
TRAJECTORY, UNFINISHED = "trajectory.extxyz", "trajectory.unfinished.extxyz"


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
    """Write ``report.html`` and the CSV files. Other files in the folder are left alone."""
    folder, page = Path(folder), render(analysis)
    check_folder(folder, overwrite=overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    for name in TABLES:
        table = getattr(analysis, name)
        with replacing(folder / f"{name}.csv") as path:
            table.to_csv(path, index=table.index.name is not None, float_format="%.6f")
    with replacing(folder / "report.html") as path:
        path.write_text(page, encoding="utf-8")


@contextmanager
def writing_trajectory(folder: Path, *, overwrite: bool) -> Iterator[TextIO]:
    """A file that keeps the name `UNFINISHED`, beside any earlier results, until the block ends."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / UNFINISHED).open("w" if overwrite else "x", encoding="utf-8") as file:
        try:
            yield file
        except SimulationError as error:
            raise SimulationError(f"{error} The frames until then are in {file.name}.") from None
    (folder / UNFINISHED).replace(folder / TRAJECTORY)


def render(analysis: Analysis) -> str:
    """The HTML page, which needs no other file."""
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        analysis=analysis,
        rankings=rankings(analysis),
        drawing=draw(analysis),
        version=version("nnpot"),
    )
