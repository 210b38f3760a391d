"""Each frame's time and temperature, where the input has recorded them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from ase import Atoms
from ase.io.extxyz import key_val_str_to_dict

from nnpot.analysis.results import Analysis
from nnpot.reading.text_formats import xyz_records

COLUMNS = ["time_ps", "temperature_k"]
Records: TypeAlias = pd.DataFrame | Sequence[Mapping[str, object]]
"""A row for each frame of the input."""


def with_conditions(analysis: Analysis, records: Records, thermostat_k: float | None) -> Analysis:
    """The analysis with those of `COLUMNS` that are known for all its frames."""
    known = pd.DataFrame(records).filter(COLUMNS).apply(pd.to_numeric, errors="coerce")
    known = known.reindex(analysis.frames.index).dropna(axis=1)
    return replace(analysis, frames=analysis.frames.join(known), thermostat_k=thermostat_k)


def recorded_conditions(source: object) -> tuple[Records, float | None]:
    """What ``Atoms``, extended XYZ or the log of `nnpot.md` hold; and any thermostat's setting."""
    if isinstance(source, list | tuple):
        return [_of_atoms(atoms) for atoms in source], None
    if not (isinstance(source, str | os.PathLike) and os.path.isfile(source)):
        return [], None
    path = Path(source)
    try:
        if path.suffix.lower() in (".xyz", ".extxyz") and (comments := _commented(path)):
            return comments, None
        settings = json.loads(path.with_name("md.json").read_bytes())["settings"]
        if path.name == f"trajectory.{settings['format']}":
            thermostat = None if settings["ensemble"] == "nve" else settings["temperature_k"]
            return pd.read_csv(path.with_name("log.csv"), usecols=COLUMNS), thermostat
    except (OSError, ValueError, KeyError, TypeError):
        # Most inputs have no such record, and the report says that the temperature is unknown.
        pass
    return [], None


def _of_atoms(atoms: Atoms) -> dict[str, object]:
    measured = {"temperature_k": atoms.get_temperature()} if atoms.has("momenta") else {}
    return measured | {name: atoms.info[name] for name in COLUMNS if name in atoms.info}


def _commented(path: Path) -> list[dict[str, object]]:
    """The values in the comment lines, for as long as those state a temperature."""
    comments = (record.lines[0] for record in xyz_records(path))
    stated = map(key_val_str_to_dict, takewhile(lambda line: "temperature_k=" in line, comments))
    return [{name: values.get(name) for name in COLUMNS} for values in stated]
