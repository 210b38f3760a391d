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
