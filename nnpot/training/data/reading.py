"""`read_data`: labelled structures in eV and Å, whatever names and units their files use."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from ase import Atoms

from nnpot.errors import InputError
from nnpot.training.data.evidence import (
    Sizes,
    all_electron_size,
    bond_ratio,
    witnessed,
    work_ratio,
)
from nnpot.training.data.files import Raw, read_raw
from nnpot.training.dataset import Dataset, Reading
from nnpot.units import ENERGY_UNITS, FORCE_UNITS, LENGTH_UNITS, STRESS_UNITS, unit_name

File: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Dataset | File | Iterable[File | Dataset] | Iterable[Atoms]
"""What `read_data` returned, one or more files, or structures that carry their labels."""
TOLERANCE, LOOSEST = 1.25, 1.5
"""Factors by which levels of theory may differ on a unit: always, and if no other is near."""
BONDED = (0.7, 1.3)
"""The range of `bond_ratio` in which coordinates pass for Å."""
HIGHEST_STRESS = 0.3
"""eV/Å³, or 48 GPa. A typical stress above it is taken to be in another unit."""


@dataclass(frozen=True)
class Units:
    """The names of those that are known."""

    length: str | None
    energy: str | None
    forces: str | None
    stress: str | None


def read_data(
    source: Source,
    *,
    energy_key: str | None = None,
    forces_key: str | None = None,
    stress_key: str | None = None,
    charges_key: str | None = None,
    length_unit: str | None = None,
    energy_unit: str | None = None,
    forces_unit: str | None = None,
    stress_unit: str | None = None,
) -> Dataset:
    """Read labelled structures. The result's `notes` say which keys and units it took, and why.

    A key or unit that is not given is detected, or asked for where the data leave a doubt. A key of
    ``"none"`` leaves that label out, and a leading minus changes its sign.
    """
    if isinstance(source, Dataset):
        return source
    keys = {
        "energy": energy_key,
        "forces": forces_key,
        "stress": stress_key,
        "charges": charges_key,
    }
    given = (length_unit, energy_unit, forces_unit, stress_unit)
    tables = (LENGTH_UNITS, ENERGY_UNITS, FORCE_UNITS, STRESS_UNITS)
    stated = Units(*(u and unit_name(u, table) for u, table in zip(given, tables, strict=True)))
    parts = []
    for name, own in _named(source):
        with _about(name):
            parts.append(
                own if isinstance(own, Dataset) else _converted(read_raw(own, keys), stated, name)
            )
    return joined(parts)


def joined(parts: Sequence[Dataset]) -> Dataset:
    """One data set, numbered through, unless the units of one part put another's in doubt."""
    data = Dataset.join(parts)
    for own, other in product(data.readings, repeat=2):
        for label in own.assumed.keys() & other.unusual.keys():
            if own.assumed[label] != other.unusual[label]:
                raise InputError(
                    f"{other.name} has its {label} in {other.unusual[label]}, and nothing shows "
                    f"whether {own.name} does too. State the unit with --{label}-unit, and a "
                    f"gradient with --{label}-key=-NAME."
                )
    return replace(data, group=np.arange(len(data)))


def _named(source: Source) -> Sequence[tuple[str, Any]]:
    is_one = isinstance(source, str | os.PathLike | Atoms) or not isinstance(source, Iterable)
    items: list[Any] = [source] if is_one else list(source)  # type: ignore[arg-type]
    if items and all(isinstance(item, str | os.PathLike | Dataset) for item in items):
        return [(str(item), item if isinstance(item, Dataset) else Path(item)) for item in items]
    return [("The data", items)]


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _converted(raw: Raw, stated: Units, name: str) -> Dataset:
    """The data in eV and Å, with a record of how they were read."""
    length = _length_unit(raw.data, stated.length)
    batch, scale = raw.data.batch, LENGTH_UNITS[length]
    data = replace(raw.data, batch=batch.moved(scale * batch.positions, scale * batch.cells))
    seen, work = witnessed(data), work_ratio(data)
    if seen.energy is not None and seen.energy < 0:
        raise InputError(
            "Its energies rise where a model's fall, as binding energies do. Give "
            f"--energy-key=-{raw.keys['energy']} to change their sign."
        )
    seen = _completed(seen, work, stated)
    energy = _settled("energy", stated.energy, seen.energy, ENERGY_UNITS) or raw.usual_unit
    if (stated.energy or seen.energy) is None:
        _check_totals(data, energy)

    forces, sign = None, np.sign(seen.force or 1.0)
    if data.has("forces"):
        size = seen.force or (work and work * ENERGY_UNITS[energy])
        likely = {f"{energy}/{name}" for name in LENGTH_UNITS} | {"eV/angstrom", "hartree/bohr"}
        table = {name: own for name, own in FORCE_UNITS.items() if name in likely | {stated.forces}}
        forces = _settled("forces", stated.forces, size and abs(size), table)
        forces = forces or f"{energy}/{length}"
        sign = np.sign(size or 1.0)
        if (stated.energy or seen.energy) is None and not forces.startswith(f"{energy}/"):
            raise InputError(
                f"Its forces are in {forces}, and nothing shows the unit of its energies. State "
                "that with --energy-unit."
            )
        if work and not _is_near(abs(work) * ENERGY_UNITS[energy], FORCE_UNITS[forces]):
            raise InputError(
                f"With energies in {energy} and forces in {forces}, the forces do not add up to "
                "the energy differences of successive frames. Check both units and both keys."
            )
    stress, stress_size = _stress_unit(raw, stated.stress, energy, length)
    data = replace(data, columns={**data.columns, "stress": stress_size * data.columns["stress"]})
    data = data.relabelled(
        energy=ENERGY_UNITS[energy] * data.labels.energy,
        forces=sign * FORCE_UNITS.get(forces or "", 1.0) * data.labels.forces,
    )
    units = {"energy": energy, "forces": f"{forces}{', as a gradient' * bool(sign < 0)}"}
    why = {
        "energy": _why(stated.energy, seen.energy),
        "forces": _why(stated.forces, seen.force or work),
    }
    said = {label: f"{units[label]} ({why[label]})" for label in units}
    said["forces"] += ", true to the energy differences" * bool(work)
    said |= {"stress": f"{stress} ({_why(stated.stress, None)})", "charges": "e"}
    present = [label for label in raw.keys if label == "energy" or data.has(label)]
    listed = "; ".join(f"{label} from {raw.keys[label]}, in {said[label]}" for label in present)
    usual = {"energy": raw.usual_unit, "forces": f"{raw.usual_unit}/{length}"}
    reading = Reading(
        name,
        f"{name}: {len(data):,} structures; {listed}.",
        assumed={k: units[k] for k in units if k in present and why[k] == "assumed"},
        unusual={k: units[k] for k in units if k in present and units[k] != usual[k]},
    )
    return replace(data, readings=(reading,))


def _completed(seen: Sizes, work: float | None, stated: Units) -> Sizes:
    """The forces' unit and their work together give the energies'."""
    force = seen.force or FORCE_UNITS.get(stated.forces or "")
    if seen.energy is None and stated.energy is None and work and force:
        return seen._replace(energy=abs(force / work))
    return seen


def _length_unit(data: Dataset, stated: str | None) -> str:
    ratio = bond_ratio(data)
    fitting = [name for name, size in LENGTH_UNITS.items() if BONDED[0] < ratio * size < BONDED[1]]
    # A stated unit may be that of a noble gas, whose atoms are twice as far apart.
    is_possible = 0.6 < ratio * LENGTH_UNITS[stated or "angstrom"] < 5
    if not is_possible or (stated is None and fitting != ["angstrom"]):
        guess = f"They look like {fitting[0]}. " if fitting else ""
        raise InputError(
            f"Taken as Å, its coordinates put atoms {ratio:.2g} bond lengths from their nearest "
            f"neighbours. {guess}State their unit with --length-unit."
        )
    return stated or "angstrom"


def _settled(
    label: str, stated: str | None, size: float | None, table: Mapping[str, float]
) -> str | None:
    """The unit that is stated or that has this size, if the two do not disagree."""
    if size is None or (stated is not None and _is_near(size, table[stated])):
        return stated
    (gap, nearest), (next_gap, _), *_ = sorted((abs(np.log(table[k] / size)), k) for k in table)
    if not _is_near(size, table[nearest]) and gap > min(next_gap / 4, np.log(LOOSEST)):
        if stated is not None:
            return stated
        raise InputError(
            f"The size of its {label} fits no unit: 1 would be {size:.2g} in eV and Å. State the "
            f"unit with --{label}-unit."
        )
    if stated not in (None, nearest):
        raise InputError(
            f"The numbers show its {label} to be in {nearest}, not in {stated}. Correct "
            f"--{label}-unit, or leave it out."
        )
    return nearest


def _check_totals(data: Dataset, unit: str) -> None:
    """Refuse to assume `unit` for what looks like total energies in another."""
    if size := all_electron_size(data):
        for name, own in ENERGY_UNITS.items():
            if name != unit and abs(size * ENERGY_UNITS["hartree"] / own - 1) < 0.1:
                raise InputError(
                    f"Its energies look like totals in {name}. State their unit with --energy-unit."
                )


def _stress_unit(raw: Raw, stated: str | None, energy: str, length: str) -> tuple[str, float]:
    if raw.is_virial:
        return energy, ENERGY_UNITS[energy] / LENGTH_UNITS[length] ** 3
    if stated is None and raw.data.has("stress"):
        typical = np.nanmedian(np.abs(raw.data.columns["stress"]).max(axis=(1, 2)))
        if (energy, length) != ("eV", "angstrom") or typical > HIGHEST_STRESS:
            raise InputError(
                f"Its stress, of about {typical:.2g}, may not be in eV/Å³. State its unit with "
                "--stress-unit. Tension is positive, as in ASE."
            )
    return (stated := stated or "eV/angstrom^3"), STRESS_UNITS[stated]


def _is_near(size: float, other: float) -> bool:
    return 1 / TOLERANCE < size / other < TOLERANCE


def _why(stated: str | None, size: float | None) -> str:
    return "stated" if stated else "detected" if size else "assumed"
