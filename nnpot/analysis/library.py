"""Reading many separate molecules."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ase import Atoms
from rdkit import Chem

from nnpot.analysis.formats import MOLFILES, from_records
from nnpot.analysis.source import Reading, is_smiles, open_source, open_stream
from nnpot.analysis.subject import Subject
from nnpot.chemistry.smiles import parse_smiles
from nnpot.chemistry.text_formats import molfile_records
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.progress import Progress, silent

TABLES, LISTS = (".csv", ".tsv"), (".smi", ".smiles", ".txt")
LINE = re.compile(r'[\s,;"]*([^\s,;"]+)"?[\s,;]*([^\t]*)')
"""SMILES, and then a name."""


class Entry(NamedTuple):
    """A molecule that has not been built yet.

    Attributes
    ----------
    place
        Where it stands, as the first words of a message.
    source
        SMILES, a path, or a record of a molfile, which is None if it is invalid.
    """

    name: str
    place: str
    source: str | Chem.Mol | None

    @property
    def is_smiles(self) -> bool:
        """Whether it has to be built, which is slow, and needs no file."""
        return isinstance(self.source, str) and is_smiles(self.source)

    def open(self, model: Model | None, charge: int | None = None) -> Subject:
        """Build it, and check that `model`, if there is one, can describe it."""
        reading = Reading(charge=charge)
        try:
            if isinstance(self.source, str):
                return open_source(self.source, model, reading)
            if self.source is None:
                raise InputError("It is not a valid molecule. Correct it, or leave it out.")
            return open_stream(self.name, from_records([self.source], self.name), model, reading)
        except InputError as error:
            raise InputError(f"{self.place}{error}") from None


def read_entries(sources: Sequence[str]) -> list[Entry]:
    """One for each SMILES, each line of a list, each record of a molfile, and each other file."""
    entries = [entry for source in sources for entry in _expand(source)]
    if not entries:
        raise InputError("The list holds no molecules. Write one SMILES on each line.")
    return entries


def read_molecules(
    sources: Sequence[str], *, charge: int | None = None, progress: Progress = silent
) -> list[Atoms]:
    """A structure for each of the `read_entries`."""
    entries = read_entries(sources)
    molecules: list[Atoms] = []
    for entry in entries:
        progress("Reading molecules", len(molecules), len(entries))
        subject = entry.open(None, charge)
        molecules.append(subject.atoms(subject.first_frame()))
    return molecules


def read_smiles(sources: Sequence[str]) -> list[str]:
    """Each SMILES, and each line of a list, checked but not built."""
    found = []
    for _, place, source in read_entries(sources):
        try:
            if not isinstance(source, str) or os.path.isfile(source):
                raise InputError("A structure was given, and SMILES are needed. Give a list.")
            parse_smiles(source)
        except InputError as error:
            raise InputError(f"{place}{error}") from None
        found.append(source)
    return found


def _expand(source: str) -> Iterator[Entry]:
    if not source.lower().endswith((*TABLES, *LISTS, *MOLFILES)):
        yield Entry(source, "", source)
    elif not os.path.isfile(source):
        raise InputError(f"There is no file {source}. Check the path.")
    elif source.lower().endswith(MOLFILES):
        for number, record in enumerate(molfile_records(Path(source)), 1):
            name = record.GetProp("_Name").strip() if record else ""
            yield Entry(name or f"record {number}", f"{source}, record {number}: ", record)
    else:
        lines = Path(source).read_text(encoding="utf-8-sig", errors="replace").splitlines()
        lines = _smiles_first(lines) if source.lower().endswith(TABLES) else lines
        for number, found in enumerate(map(LINE.match, lines), 1):
            if found and not found[1].startswith("#") and found[1].lower() != "smiles":
                yield Entry(
                    found[2].strip(' "') or found[1], f"{source}, line {number}: ", found[1]
                )


def _smiles_first(lines: list[str]) -> list[str]:
    """A table as the lines of a list, by the column ``smiles`` if a heading says so."""
    rows = list(csv.reader(lines, delimiter=max(",;\t", key="".join(lines[:5]).count)))
    headings = ([cell.strip().lower() for cell in row] for row in rows)
    heading = next((cells for cells in headings if "smiles" in cells), ["smiles"])
    smiles = heading.index("smiles")
    name = heading.index("name") if "name" in heading else int(smiles == 0)
    cells = ([*row, *[""] * (len(heading) + 1)] for row in rows)
    return [
        f"{row[smiles]} {row[name]}" if row[smiles].strip() and not row[0].startswith("#") else ""
        for row in cells
    ]
