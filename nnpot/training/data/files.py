"""The labels of a file, as it has them: under its own names and in its own units."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import ase.db
import ase.io
import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.stress import voigt_6_to_full_3x3_stress

from nnpot.chemistry.electrons import stated_charge
from nnpot.errors import InputError, reason_of
from nnpot.reading.text_formats import read_xyz
from nnpot.runtime.batch import Batch, Response
from nnpot.training.dataset import Dataset
from nnpot.units import ENERGY_UNITS, unit_name

Keys = Mapping[str, str | None]
"""By label, the name that the user gave it: ``"none"`` to leave it out, None to look for it."""
LOOKS_LIKE = {
    "energy": r"e|(?!free_|kinetic_)(.*_)?energy(_.*)?",
    "forces": r"f|(.*_)?(forces?|gradients?)(_.*)?",
    "stress": r"(.*_)?(stress|virials?)(_.*)?",
    "charges": r"(?!initial_)(.*_)?charges(_.*)?",
}
NOT_LABELS = re.compile(r".*(_std|_noise|_weights?|_units?|_min|_max|_mean|_var)")
MAX_ATOMS = 50_000_000
"""In all structures of a file."""


class Layout(NamedTuple):
    """The names of an ``.npz`` file's arrays, and the energy unit that is usual with them."""

    positions: str
    numbers: str
    energy: str
    forces: str
    energy_unit: str


LAYOUTS = {
    "nnpot": Layout("positions", "numbers", "energy", "forces", "eV"),
    "MD17": Layout("R", "z", "E", "F", "kcal/mol"),
    "rMD17": Layout("coords", "nuclear_charges", "energies", "forces", "kcal/mol"),
}


class Raw(NamedTuple):
    """Labels in unknown units, the key of each, and the energy unit that such files usually have.

    If `is_virial`, the ``stress`` column is an energy over a volume, whatever those units are.
    """

    data: Dataset
    keys: dict[str, str]
    usual_unit: str
    is_virial: bool = False


def read_raw(source: Path | Iterable[Atoms], keys: Keys) -> Raw:
    """An ``.npz`` file, extended XYZ, anything else that ASE reads, or structures."""
    if not isinstance(source, Path):
        return _from_atoms(source, keys)
    if not source.is_file():
        raise InputError("There is no such file. Check the path.")
    try:
        if (ending := source.suffix.lower()) == ".npz":
            with np.load(source) as arrays:
                return _from_arrays(arrays, keys)
        if ending in (".xyz", ".extxyz"):
            return _from_atoms(read_xyz(source), keys)
        if ending == ".db":
            rows = ase.db.connect(source, use_lock_file=False).select()
            return _from_atoms((row.toatoms(add_additional_information=True) for row in rows), keys)
        return _from_atoms(ase.io.iread(source, do_not_split_by_at_sign=True), keys)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"It cannot be read ({reason_of(error)}). Give extended XYZ, an ASE database or an "
            ".npz file, and check that it is complete."
        ) from None


def _from_arrays(arrays: Mapping[str, np.ndarray], keys: Keys) -> Raw:
    fitting = [own for own in LAYOUTS.values() if {own.positions, own.numbers} <= arrays.keys()]
    if not fitting:
        raise InputError(
            f"It holds {', '.join(arrays)}, which is none of the layouts {', '.join(LAYOUTS)}. "
            "See docs/formats.md."
        )
    layout = fitting[0]
    numbers, positions = arrays[layout.numbers], arrays[layout.positions]
    if positions.ndim == 3:
        sizes = np.full(len(positions), positions.shape[1])
        numbers = np.broadcast_to(numbers, positions.shape[:2]).ravel()
    else:
        sizes = arrays["n_atoms"].astype(int)
    _check_size(len(numbers))
    if not sizes.sum() == len(numbers) == positions.size // 3 or sizes.min() < 1:
        raise ValueError("its arrays disagree on the number of atoms")
    charge = np.broadcast_to(arrays.get("total_charge", arrays.get("charge", 0)), sizes.shape)
    batch = Batch.of_molecules(numbers, positions.reshape(-1, 3), sizes, charge.round().astype(int))
    if "lattice" in arrays and not np.allclose(arrays["lattice"], arrays["lattice"].mT):
        raise InputError("Its lattice may hold rows or columns. Store the rows as cell instead.")
    if (cell := arrays.get("cell", arrays.get("lattice"))) is not None:
        cells = np.broadcast_to(cell, batch.cells.shape).astype(float)
        pbc = np.logical_and(np.abs(cells).sum(axis=2), arrays.get("pbc", True))
        batch = replace(batch, cells=cells, pbc=pbc)
    found = _candidates(name for name in arrays if name not in layout)
    for label, name in {"energy": layout.energy, "forces": layout.forces}.items():
        found[label] = [name] if name in arrays else found[label]
    chosen = _chosen(keys, found, arrays.keys())
    labels = {label: arrays[key.removeprefix("-")].astype(float) for label, key in chosen.items()}
    columns = {name: arrays[name] for name in ("split", "fold") if name in arrays}
    usual = unit_name(
        np.asarray(arrays.get("e_unit", layout.energy_unit), str).item(), ENERGY_UNITS
    )
    return _assembled(batch, labels, columns, chosen, usual)


def _from_atoms(structures: Iterable[Atoms], keys: Keys) -> Raw:
    rows, parts, n_atoms = [], [], 0
    for index, atoms in enumerate(structures):
        if not isinstance(atoms, Atoms) or not len(atoms):
            raise InputError(f"Structure {index} is not ASE Atoms with at least one atom.")
        _check_size(n_atoms := n_atoms + len(atoms))
        rows.append(row := _fields(atoms))
        stated = {k: row[k] for k in ("charge", "total_charge") if np.isscalar(row.get(k))}
        charge = stated_charge(Atoms(info=stated) if stated else atoms) or 0
        whole = (len(atoms), charge, atoms.cell.array, atoms.pbc)
        parts.append((atoms.numbers, atoms.positions, *([value] for value in whole)))
    if not rows:
        raise InputError("It holds no structures. Check the path.")
    batch = Batch(*map(np.concatenate, zip(*parts, strict=True)))
    names = dict.fromkeys(name for row in rows for name in row)
    found = {
        label: [name for k, name in enumerate(alike) if not _repeats(rows, name, alike[:k])]
        for label, alike in _candidates(names).items()
    }
    chosen = _chosen(keys, found, names)
    labels = {label: _column(rows, batch.sizes, label, key) for label, key in chosen.items()}
    columns = {
        name: np.array([row.get(name, absent) for row in rows])
        for name, absent in (("split", ""), ("fold", -1))
        if name in names
    }
    return _assembled(batch, labels, columns, chosen, "eV")


def _candidates(names: Iterable[str]) -> dict[str, list[str]]:
    """By label, the names that could be its key. A virial counts only without its stress."""
    names = [name for name in names if not NOT_LABELS.fullmatch(name)]
    names = [n for n in names if "virial" not in n or n.replace("virial", "stress") not in names]
    return {
        label: [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
        for label, pattern in LOOKS_LIKE.items()
    }


def _fields(atoms: Atoms) -> dict[str, Any]:
    """All that a structure carries. A database keeps its own keys in two tables of ``info``."""
    results = getattr(atoms.calc, "results", {})
    if results and not isinstance(atoms.calc, SinglePointCalculator):
        # One calculator that served many structures holds only the last one's results.
        results = {} if atoms.calc.check_state(atoms) else results
    nested = {**atoms.info.get("data", {}), **atoms.info.get("key_value_pairs", {})}
    return {**nested, **atoms.info, **atoms.arrays, **results}


def _repeats(rows: list[dict[str, Any]], name: str, others: list[str]) -> bool:
    return any(
        all(np.array_equal(r.get(name, 0), r.get(other, 0)) for r in rows) for other in others
    )


def _chosen(keys: Keys, found: dict[str, list[str]], present: Iterable[str]) -> dict[str, str]:
    """The key of each label that there is. A leading minus says to change its sign."""
    present, chosen = sorted(present), {}
    for label, candidates in found.items():
        option, candidates = f"--{label}-key", [name for name in candidates if name in present]
        if (key := keys[label]) is None:
            if len(candidates) > 1:
                raise InputError(
                    f"Its {label} could be {' or '.join(candidates)}. Choose one with {option}."
                )
            key = candidates[0] if candidates else "none"
        if key.lower() != "none" and key.removeprefix("-") in present:
            chosen[label] = f"-{key}" if re.match(r"[^-]*gradient", key, re.IGNORECASE) else key
        elif key.lower() != "none" or label == "energy":
            raise InputError(
                f"It has no {keys[label] or label}, only {', '.join(present)}. Name one of those "
                f"with {option}."
            )
    return chosen


def _column(rows: list[dict[str, Any]], sizes: np.ndarray, label: str, key: str) -> np.ndarray:
    """One label of all structures, end to end, with NaN for those that lack it."""
    parts = []
    for index, (row, size) in enumerate(zip(rows, sizes.tolist(), strict=True)):
        shape = {"energy": (1,), "stress": (1, 3, 3), "forces": (size, 3)}.get(label, (size,))
        try:
            value = np.asarray(row.get(key.removeprefix("-"), np.full(shape, np.nan)), float)
            is_voigt = label == "stress" and value.size == 6
            parts.append((voigt_6_to_full_3x3_stress(value) if is_voigt else value).reshape(shape))
        except (TypeError, ValueError):
            raise InputError(
                f"In structure {index}, {key} is not the {np.prod(shape)} number(s) that its "
                f"{label} needs. Name another with --{label}-key, or give none."
            ) from None
    return np.concatenate(parts)


def _assembled(
    batch: Batch,
    labels: dict[str, np.ndarray],
    columns: dict[str, np.ndarray],
    keys: dict[str, str],
    usual_unit: str,
) -> Raw:
    n, n_atoms = len(batch), len(batch.numbers)
    if not 1 <= batch.numbers.min() <= batch.numbers.max() <= 118:
        raise InputError("It has atoms that are no element. Remove dummy atoms and padding.")

    def shaped(label: str, *shape: int) -> np.ndarray:
        if label not in labels:
            return np.full(shape, np.nan)
        if np.isinf(labels[label]).any():
            raise InputError(f"Its {keys[label]} is infinite somewhere. Remove that structure.")
        return labels[label].reshape(shape) * (-1 if keys[label].startswith("-") else 1)

    energy = shaped("energy", n)
    for index in np.flatnonzero(np.isnan(energy))[:1]:
        raise InputError(f"Structure {index} has no {keys['energy']}. Label it or remove it.")
    stress = (
        shaped("stress", n, 3, 3)
        if "stress" not in labels or labels["stress"].size != 6 * n
        else voigt_6_to_full_3x3_stress(shaped("stress", n, 6))
    )
    volumes = np.where(batch.pbc.any(axis=1), np.abs(np.linalg.det(batch.cells)), 0.0)
    stress[volumes == 0] = np.nan
    if is_virial := "virial" in keys.get("stress", "").lower():
        stress /= -volumes[:, None, None]
    columns = {
        "stress": stress,
        "split": columns.get("split", np.full(n, "")).astype(str).reshape(n),
        "fold": columns.get("fold", np.full(n, -1)).astype(int).reshape(n),
    }
    response = Response(energy, shaped("forces", n_atoms, 3), shaped("charges", n_atoms))
    data = Dataset(batch, response, np.arange(n), np.full(n, ""), columns)
    return Raw(data, keys, usual_unit, is_virial)


def _check_size(n_atoms: int) -> None:
    if n_atoms > MAX_ATOMS:
        raise InputError(f"It holds over {MAX_ATOMS:,} atoms, which is the limit. Take a sample.")
