"""Reading many separate molecules."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ase import Atoms

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.smiles import parse_smiles
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.progress import Progress, silent
from nnpot.reading.molfiles import MOLFILES
from nnpot.reading.readers import RECORDS, from_records, guarded
from nnpot.reading.records import Record, ending_of
from nnpot.reading.smiles_lists import LISTS, read_list
from nnpot.reading.source import (
    Reading,
    existing,
    is_smiles,
    open_smiles,
    open_source,
    open_stream,
)
from nnpot.reading.subject import Subject

LIBRARIES = (*MOLFILES, ".mol2")
"""Each record of these is a molecule of its own."""
COMPARED = 3
"""The first frames of another file, which show whether it is a trajectory."""


class Entry(NamedTuple):
    """A molecule that has not been built yet.

    Attributes
    ----------
    place
        Where it stands in a library, as the first words of a message.
    source
        SMILES, a file, or a record of one.
    """

    name: str
    place: str
    source: str | Path | Record

    @property
    def is_smiles(self) -> bool:
        """Whether it has to be built, which is slow, and needs no file."""
        return isinstance(self.source, str)

    def open(self, model: Model | None, reading: Reading | None = None) -> Subject:
        """Build it, and check that `model`, if there is one, can describe it."""
        reading = reading or Reading()
        try:
            if isinstance(self.source, Record):
                stream = from_records("It", self.source.ending, [self.source], None)
                subject = open_stream(self.name, stream, model, reading)
            elif isinstance(self.source, Path):
                subject = open_source(self.source, model, reading)
            elif self.source:
                subject = open_smiles(self.source, model, reading)
            else:
                raise InputError("It has no SMILES. Fill that in, or leave it out.")
        except InputError as error:
            raise InputError(f"{self.place}{error}") from None
        if "\ufffd" in self.name:
            subject.notes.append("Letters of its name were lost. Save the file as UTF-8.")
        return subject


def read_entries(sources: Sequence[str | os.PathLike[str]]) -> list[Entry]:
    """One for each SMILES, each molecule of a list or other library, and each other file."""
    entries = [entry for source in sources for entry in _expand(source)]
    if not entries:
        raise InputError("The file holds no molecules. Check it; a list has one SMILES a line.")
    return entries


def read_molecules(
    sources: Sequence[str], *, charge: int | None = None, progress: Progress = silent
) -> list[Atoms]:
    """A structure for each of the `read_entries`."""
    entries = read_entries(sources)
    molecules: list[Atoms] = []
    for entry in entries:
        progress("Reading molecules", len(molecules), len(entries))
        subject = entry.open(None, Reading(charge=charge))
        molecules.append(subject.atoms(subject.first_frame()))
    return molecules


def read_smiles(sources: Sequence[str]) -> list[str]:
    """Each SMILES, and each line of a list, checked but not built."""
    found = []
    for _, place, source in read_entries(sources):
        try:
            if isinstance(source, Path):
                existing(source)
            if not isinstance(source, str):
                raise InputError("A structure was given, and SMILES are needed. Give a list.")
            parse_smiles(source)
        except InputError as error:
            raise InputError(f"{place}{error}") from None
        found.append(source)
    return found


def _expand(source: str | os.PathLike[str]) -> Iterator[Entry]:
    ending = ending_of(source)
    if ending in LISTS:
        for line in guarded(source, lambda: read_list(existing(source))):
            yield _single(line.smiles)._replace(
                name=line.name or line.smiles, place=f"{source}, line {line.number}: "
            )
    elif ending in LIBRARIES or (ending in RECORDS and _holds_several(Path(source))):
        records = guarded(source, lambda: RECORDS[ending](existing(source)))
        for number, record in enumerate(records, 1):
            yield Entry(record.name or f"record {number}", f"{source}, record {number}: ", record)
    else:
        yield _single(source)


def _single(source: str | os.PathLike[str]) -> Entry:
    is_text = isinstance(source, str) and is_smiles(source)
    return Entry(os.fspath(source), "", str(source) if is_text else Path(source))


def _holds_several(path: Path) -> bool:
    """Whether it holds different molecules. An unreadable one is refused when it is opened."""
    try:
        records = list(islice(guarded(path, lambda: RECORDS[ending_of(path)](path)), COMPARED))
    except InputError:
        return False
    return len(records) > 1 and len({*map(_constitution, records)}) > 1


def _constitution(record: Record) -> tuple[bytes, bytes] | None:
    try:
        atoms = from_records("It", record.ending, [record], None).first
        # Bonds come and go in a periodic simulation, and a library has no boxes.
        bonds = b"" if atoms.pbc.any() else Graph.from_atoms(atoms).bonds.tobytes()
    except InputError:
        return None
    return atoms.numbers.tobytes(), bonds
