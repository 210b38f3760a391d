"""Every unit conversion in nnpot. The Python API works in eV, Å, fs and elementary charges."""

from ase import units as _ase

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
}
LENGTH_UNITS: dict[str, float] = {"angstrom": 1.0, "nm": ANGSTROM_PER_NM, "bohr": BOHR}
BAR: float = _ase.bar
"""eV / Å³."""
GRAM_PER_ML: float = _ase.kg / 1000 / (_ase.m / 100) ** 3
"""Atomic mass units / Å³."""
