"""Every unit conversion in nnpot. The Python API works in eV, Å, fs and elementary charges."""

import re
from collections.abc import Mapping

from ase import units as _ase

from nnpot.errors import InputError

KJ_PER_MOL_PER_EV: float = _ase.mol / _ase.kJ
KCAL_PER_MOL_PER_EV: float = _ase.mol / _ase.kcal
ANGSTROM_PER_NM: float = 10.0
BOHR: float = _ase.Bohr
"""Å."""
COULOMB: float = _ase.Hartree * _ase.Bohr
"""eV Å / e²."""
BOLTZMANN: float = _ase.kB
"""eV / K."""
FEMTOSECOND: float = _ase.fs
"""In the time unit that eV, Å and atomic mass units imply."""
ENERGY_UNITS: dict[str, float] = {
    "eV": 1.0,
    "kcal/mol": 1 / KCAL_PER_MOL_PER_EV,
    "kJ/mol": 1 / KJ_PER_MOL_PER_EV,
    "hartree": _ase.Hartree,
    "rydberg": _ase.Rydberg,
    "meV": 1e-3,
}
LENGTH_UNITS: dict[str, float] = {"angstrom": 1.0, "nm": ANGSTROM_PER_NM, "bohr": BOHR}
FORCE_UNITS: dict[str, float] = {
    f"{energy}/{length}": ENERGY_UNITS[energy] / LENGTH_UNITS[length]
    for energy in ENERGY_UNITS
    for length in LENGTH_UNITS
}
STRESS_UNITS: dict[str, float] = {
    "eV/angstrom^3": 1.0,
    "hartree/bohr^3": _ase.Hartree / BOHR**3,
    "GPa": _ase.GPa,
    "kbar": 1000 * _ase.bar,
    "bar": _ase.bar,
}
BAR: float = _ase.bar
"""eV / Å³."""
GRAM_PER_ML: float = _ase.kg / 1000 / (_ase.m / 100) ** 3
"""Atomic mass units / Å³."""
_SHORT = {"å": "angstrom", "a": "angstrom", "ang": "angstrom", "ha": "hartree", "ry": "rydberg"}


def unit_name(typed: str, table: Mapping[str, float]) -> str:
    """The name in `table` of a unit, in any case and with the usual short forms."""
    words = re.split(r"([/^])", typed.replace(" ", "").replace("³", "^3").lower())
    for name in table:
        if name.lower() == "".join(_SHORT.get(word, word) for word in words):
            return name
    raise InputError(f"{typed!r} is not a unit here. Choose from {', '.join(table)}.")
