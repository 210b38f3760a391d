"""Reading many separate molecules."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ase import Atoms

from nnpot.analysis.source import open_source
from nnpot.chemistry.smiles import parse_smiles
from nnpot.errors import InputError
from nnpot.progress import Progress, silent

LISTS = (".smi", ".smiles", ".txt", ".csv")


def read_molecules(
    entries: Sequence[str], *, charge: int | None = None, progress: Progress = silent
) -> list[Atoms]:
    """A structure for each SMILES, each line of a list, and each other file's first frame."""
    sources = _sources(entries)
    molecules: list[Atoms] = []
    for place, source in sources:
        progress("Reading molecules", len(molecules), len(sources))
        try:
            subject = open_source(source, None, charge=charge)
        except InputError as error:
            raise InputError(f"{place}{error}") from None
        molecules.append(subject.atoms(next(subject.chunks)[0]))
    return molecules


def read_smiles(entries: Sequence[str]) -> list[str]:
    """Each SMILES, and each line of a list, checked but not built."""
    sources = _sources(entries)
    for place, source in sources:
        if os.path.isfile(source):
            raise InputError(f"{source} is a structure file, and SMILES are needed. Give a list.")
        try:
            parse_smiles(source)
        except InputError as error:
            raise InputError(f"{place}{error}") from None
    return [source for _, source in sources]


def _sources(entries: Sequence[str]) -> list[tuple[str, str]]:
    sources = [found for entry in entries for found in _expand(entry)]
    if not sources:
        raise InputError("The list holds no molecules. Write one SMILES on each line.")
    return sources


def _expand(entry: str) -> Iterator[tuple[str, str]]:
    """Each source, after the words that say where it stands."""
    if not entry.lower().endswith(LISTS):
        yield "", entry
        return
    if not Path(entry).is_file():
        raise InputError(f"There is no file {entry}. Check the path.")
    lines = Path(entry).read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for number, line in enumerate(lines, 1):
        smiles = next(iter(re.findall(r"[^\s,;\"]+", line)), "#")
        if not smiles.startswith("#") and smiles.lower() != "smiles":
            yield f"{entry}, line {number}: ", smiles
