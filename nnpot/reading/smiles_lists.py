"""Lists and tables of SMILES, with or without names, headings and comments."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nnpot.chemistry.smiles import is_well_formed
from nnpot.reading.records import read_lines

LISTS = (".smi", ".smiles", ".cxsmiles", ".ism", ".can", ".txt", ".csv", ".tsv")
SAMPLE = 50
"""Lines that show how a file is laid out."""
SPLITS = ("\t", ";", ",", "name last", "name first", " ")
LINE = re.compile(r'[\s,;"]*([^\s,;"]*)"?[\s,;]*([^\t]*)')
"""SMILES, and then a name."""
IGNORED = re.compile(r'^[\s"]*#.*|^sep=.$|(?<=\S) \|[^|]*[:$][^|]*\|')
"""Comments, Excel's note of its separator, and the extensions of CXSMILES."""
SMILES_HEADING = re.compile(
    r"(?:(?:canonical|isomeric|connectivity|standard|rdkit|cx)[ _]?)*smiles?|smi|structure",
    re.IGNORECASE,
)
NAME_HEADINGS = [
    re.compile(pattern, re.IGNORECASE) for pattern in ("^name$", "name|title", r"(\b|_|c)id\b")
]
"""The best first."""
Rows = list[tuple[int, list[str]]]
"""The number of each line that holds something, and its cells."""


class Line(NamedTuple):
    """One molecule of a list. `number` counts the file's lines from 1."""

    number: int
    smiles: str
    name: str


def read_list(path: Path) -> Iterator[Line]:
    """Every line that is no comment or heading, whether or not its SMILES is valid."""
    lines = (IGNORED.sub("", line) for line in read_lines(path))
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    # A name may hold any separator, so the one that sets most SMILES apart is the file's.
    samples = {way: _rows(filled[:SAMPLE], way) for way in SPLITS}
    amounts = {way: _smiles_by_column(rows) for way, rows in samples.items()}
    way = max(
        SPLITS, key=lambda way: (max(amounts[way].values(), default=0), _is_headed(samples[way]))
    )
    rows = _rows(filled, way)
    start, column, name = _layout(rows[:SAMPLE], amounts[way])
    for number, cells in rows[start:]:
        if len(cells) == 1 and column == 0:
            smiles, own = _name_after(cells[0])
        else:
            smiles, own = (cells[k] if k < len(cells) else "" for k in (column, name))
        if not SMILES_HEADING.fullmatch(smiles):
            yield Line(number, smiles, own)


def _rows(lines: list[tuple[int, str]], way: str) -> Rows:
    texts = [text for _, text in lines]
    table: Iterator[tuple[int, list[str]]]
    if way == "name last":
        table = enumerate(map(_name_after, texts))
    elif way == "name first":
        table = enumerate(text.rsplit(maxsplit=1) for text in texts)
    else:
        table = _delimited(texts, way)
    rows = ((lines[k][0], [cell.strip() for cell in cells]) for k, cells in table)
    return [(number, cells) for number, cells in rows if any(cells)]


def _delimited(texts: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """A quoted cell may span lines, but a stray quote must not swallow the molecules after it."""
    start = 0
    while start < len(texts):
        window = texts[start : start + SAMPLE]
        reader = csv.reader(window, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = texts[start].split(delimiter), 1
        yield start, cells
        start += used


def _name_after(text: str) -> list[str]:
    smiles, name = LINE.findall(text)[0]
    return [smiles, re.sub(r"(^|\s)#\s.*", "", name).strip().strip('"')]


def _smiles_by_column(rows: Rows) -> Counter[int]:
    """In characters, since a column of flags such as N and F is valid SMILES too."""
    amounts: Counter[int] = Counter()
    for _, cells in rows:
        amounts.update({k: len(cell) for k, cell in enumerate(cells) if is_well_formed(cell)})
    return amounts


def _is_headed(rows: Rows) -> bool:
    return any(SMILES_HEADING.fullmatch(cell) for _, cells in rows for cell in cells)


def _layout(rows: Rows, amounts: Counter[int]) -> tuple[int, int, int]:
    """The first row after any title and headings, and the columns of the SMILES and the names."""
    start, titles, column = 0, [], max(amounts, key=amounts.__getitem__, default=0)
    for index, (_, cells) in enumerate(rows):
        if headed := [k for k, cell in enumerate(cells) if SMILES_HEADING.fullmatch(cell)]:
            start, titles = index + 1, cells
            column = max(headed, key=lambda k: (amounts[k] > 0, "isomeric" in cells[k].lower()))
            break
        if column < len(cells) and is_well_formed(cells[column]):
            break
    named = (k for hint in NAME_HEADINGS for k, title in enumerate(titles) if hint.search(title))
    return start, column, next(named, int(column == 0))
