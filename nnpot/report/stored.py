"""What a folder holds beside its tables, and reading it all again. See docs/report.md."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ase import Atoms
from ase.io.cube import read_cube

from nnpot.analysis.results import RESIDUE_COLUMNS, RING_COLUMNS, SITE_COLUMNS, Analysis, Map
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import Lewis
from nnpot.errors import InputError, reason_of
from nnpot.files import replacing

FORMAT = 1
DESCRIPTION = "analysis.json"
TABLES = ("rings", "sites", "residues", "atoms", "frames", "relevance", "explained", "surface")
ARRAYS = ("positions", "charges")
PLAIN = ("name", "level_of_theory", "notes", "thermostat_k", "command", "versions", "model")
SMALL_TABLES = ("names", "surroundings")
NEEDED = {
    "rings": RING_COLUMNS,
    "sites": SITE_COLUMNS,
    "residues": RESIDUE_COLUMNS,
    "atoms": ["atom", "element", "relevance", "charge"],
    "frames": ["energy", "force_std", "unfamiliar"],
}
TEXT = "atoms elements element flag ties probe kind state name".split()
FORMULA = r"(?=\s*[-=+@])"
"""The start of text that a spreadsheet would run."""


@dataclass(frozen=True, eq=False)
class Stored:
    """The `Extras` of a result that was loaded."""

    tables: dict[str, pd.DataFrame]
    grids: dict[str, Map]

    def explained(self) -> pd.DataFrame:
        return self.tables["explained"]

    def maps(self) -> dict[str, Map]:
        return self.grids

    def surface(self) -> pd.DataFrame:
        return self.tables["surface"]


def cube_name(probe: str) -> str:
    """The file of a probe's map."""
    return f"{probe.replace(':', '_')}.cube"


def write_description(analysis: Analysis, folder: Path) -> None:
    """Write the arrays, and then the description, which says that the folder is complete."""
    for name in ARRAYS:
        with replacing(folder / f"{name}.npy") as path:
            np.save(path, getattr(analysis, name), allow_pickle=False)
    document = {
        "format": FORMAT,
        **{name: getattr(analysis, name) for name in PLAIN},
        "charge": analysis.structure.info["charge"],
        "first_positions": analysis.structure.positions,
        **asdict(analysis.graph),
        "lewis": analysis.lewis and asdict(analysis.lewis),
        **{name: getattr(analysis, name).to_dict("list") for name in SMALL_TABLES},
        "maps": list(analysis.maps),
    }
    text = json.dumps(document, default=lambda array: array.tolist())
    with replacing(folder / DESCRIPTION) as path:
        path.write_text(text + "\n", encoding="utf-8")


def read_folder(folder: Path) -> dict[str, Any]:
    """The fields of an `Analysis`."""
    if not (folder / DESCRIPTION).is_file():
        if (folder / "rings.csv").is_file():
            raise InputError(
                f"{folder} has tables but no {DESCRIPTION}: nnpot 0.4 or older wrote it, or "
                "the writing was cut short. Read the tables with pandas.read_csv, or analyse the "
                "input again with --overwrite."
            )
        raise InputError(
            f"{folder} holds no analysis. Give the --out folder of nnpot run or nnpot analyze."
        )
    with _reading(folder / DESCRIPTION) as path:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {document['format']}, and this nnpot reads up to {FORMAT}. "
                "Upgrade nnpot."
            )
        found, cubes = _described(document), {name: cube_name(name) for name in document["maps"]}
    tables = {name: _table(folder / f"{name}.csv") for name in TABLES}
    n_frames, n_atoms = len(tables["frames"]), len(found["structure"])
    for name, shape in zip(ARRAYS, [(n_frames, n_atoms, 3), (n_frames, n_atoms)], strict=True):
        with _reading(folder / f"{name}.npy") as path:
            found[name] = np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))
            if found[name].shape != shape or len(tables["relevance"]) != n_frames:
                raise ValueError("it has other frames or atoms than the tables")
    extras = {name: tables.pop(name) for name in ("explained", "surface")}
    grids = {name: _map(folder / Path(file).name) for name, file in cubes.items()}
    return {**found, **tables, "details": Stored(extras, grids)}


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except InputError:
        raise
    except (OSError, EOFError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is missing or damaged ({reason_of(error)}). Copy the whole folder again, or "
            "analyse the input again with --overwrite."
        ) from None


def _described(document: dict[str, Any]) -> dict[str, Any]:
    numbers, lewis = np.array(document["numbers"]), document["lewis"]
    if lewis is not None:
        orders, charges = (np.array(lewis[key], int) for key in ("orders", "charges"))
        lewis = Lewis(orders, charges, lewis["cost"])
    return {
        **{name: document[name] for name in PLAIN},
        **{name: pd.DataFrame(document[name]) for name in SMALL_TABLES},
        "structure": Atoms(
            numbers, document["first_positions"], info={"charge": document["charge"]}
        ),
        "graph": Graph(numbers, np.array(document["bonds"], int).reshape(-1, 2)),
        "lewis": lewis,
    }


def _table(path: Path) -> pd.DataFrame:
    with _reading(path):
        index = "frame" if path.stem in ("frames", "relevance") else None
        # A residue may be called NA, and a site of one atom is no number.
        types = dict.fromkeys(TEXT, "str")
        table = pd.read_csv(path, index_col=index, dtype=types, keep_default_na=False, na_values="")
        if missing := [name for name in NEEDED.get(path.stem, ()) if name not in table]:
            raise ValueError(f"it has no column {missing[0]}")
    table = table.fillna(dict.fromkeys(table.columns.intersection(TEXT), ""))
    if "name" in table:
        table["name"] = table["name"].replace(f"^'{FORMULA}", "", regex=True)
    if path.stem == "relevance":
        return table.rename(columns=lambda name: int(name) if name.isdecimal() else name)
    return table


def _map(path: Path) -> Map:
    with _reading(path), path.open(encoding="utf-8") as file:
        cube = read_cube(file)
    return Map(cube["origin"], float(cube["spacing"][0, 0]), cube["data"])
