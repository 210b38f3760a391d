"""The charge and spin that an ``Atoms`` object states."""

from __future__ import annotations

from typing import Any

import numpy as np
from ase import Atoms

from nnpot.errors import InputError

SPIN_KEYS = ("spin", "mult", "multiplicity", "spin_multiplicity")
"""Other potentials read these. Some count from 0 and some from 1, so both mean a singlet."""


def stated_charge(atoms: Atoms) -> int | None:
    """The total charge from ``info["charge"]`` or the initial charges; None if neither is set."""
    sources = {}
    for key in ("charge", "total_charge"):
        if atoms.info.get(key) is not None:
            sources[f"info[{key!r}]"] = atoms.info[key]
    if "initial_charges" in atoms.arrays and atoms.arrays["initial_charges"].any():
        sources["the sum of its initial charges"] = atoms.arrays["initial_charges"].sum()
    return agreed_charge(sources)


def stated_state(atoms: Atoms) -> int:
    """The total charge, neutral by default as in ASE, of a structure that must be a singlet."""
    check_singlet(atoms)
    return stated_charge(atoms) or 0


def check_singlet(atoms: Atoms) -> None:
    """Refuse a structure that asks for unpaired electrons."""
    unpaired = "initial_magmoms" in atoms.arrays and atoms.arrays["initial_magmoms"].any()
    if unpaired or any(atoms.info.get(key) not in (None, 0, 1) for key in SPIN_KEYS):
        raise InputError(
            "The structure asks for unpaired electrons, by its magnetic moments or its spin, and "
            "nnpot models know only closed shells. Remove that setting if a singlet is meant."
        )


def agreed_charge(sources: dict[str, Any]) -> int | None:
    """The charge that all `sources` give, by name, or None if none gives one."""
    charges = {name: _whole(value, name) for name, value in sources.items() if value is not None}
    if len(set(charges.values())) > 1:
        listed = " but ".join(f"{name} is {value:+d}" for name, value in charges.items())
        raise InputError(f"The structure has two total charges: {listed}. Make them agree.")
    return next(iter(charges.values()), None)


def _whole(value: Any, name: str) -> int:
    """`value` as an integer, allowing for the rounding of partial charges in files."""
    try:
        if (
            not isinstance(value, bool | np.bool_)
            and abs(float(value) - round(float(value))) < 0.05
        ):
            return round(float(value))
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"The total charge must be a whole number, but {name} is {value}.")
