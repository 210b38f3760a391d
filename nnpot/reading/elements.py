"""Elements that a reader had to guess from atom names: checking them, and correcting them."""

from __future__ import annotations

import re
from collections.abc import Mapping

import mdtraj
import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, chemical_symbols
from mdtraj.core.topology import Atom

from nnpot.errors import InputError

IONS = {
    **{symbol.upper(): symbol for symbol in "Li Na K Rb Cs Mg Ca Zn Fe Mn Cu F Cl Br I".split()},
    "LIT": "Li",
    "SOD": "Na",
    "POT": "K",
    "CES": "Cs",
    "CAL": "Ca",
    "CLA": "Cl",
    "IOD": "I",
}
"""By the letters of their names, in residues of one atom."""
MISTAKEN = {"CL": (6, 1.6), "BR": (5, 1.6), "FE": (9, 1.6), "SI": (16, 0.0), "SE": (16, 0.0)}
"""Names whose first letter is another element: its number, and the Å within which it is bonded."""


def element_by_name(name: str) -> mdtraj.element.Element:
    """Of an atom's name or type: Cl is chlorine, CA carbon, and 1HB hydrogen; or else virtual."""
    letters = re.sub(r"^\d*([A-Za-z]*).*", r"\1", name)
    symbol = letters if letters in atomic_numbers else letters[:1].upper().replace("D", "H")
    number = 0 if letters.upper().startswith(("DU", "DM")) else atomic_numbers.get(symbol, 0)
    return mdtraj.element.Element.getByAtomicNumber(number)


def settle_elements(
    first: Atoms, topology: mdtraj.Topology | None, stated: Mapping[str, str], notes: list[str]
) -> np.ndarray:
    """[atoms] Atomic numbers, with 0 for virtual sites. `stated` is by atom name."""
    overrides = {name.upper(): _number(symbol) for name, symbol in stated.items()}
    atoms = [] if topology is None else list(topology.atoms)
    for name in overrides.keys() - {atom.name.upper() for atom in atoms}:
        raise InputError(f"No atom is named {name}, so its element cannot be set. Check the name.")
    numbers, corrected = first.numbers.copy(), {}
    for index, atom in enumerate(atoms):
        if atom.name.upper() in overrides:
            numbers[index] = overrides[atom.name.upper()]
        elif atom.residue.is_water:
            numbers[index] *= numbers[index] in (1, 8)
        elif (number := _implied(atom, first)) not in (None, numbers[index]):
            numbers[index], corrected[atom.name] = number, chemical_symbols[number]
        elif not numbers[index]:
            raise InputError(
                f"Atom {index} ({atom}) has no element. State it, as in --elements {atom.name}=Li, "
                f"or drop a virtual site with {atom.name}=none (elements= in Python)."
            )
    if corrected:
        listed = ", ".join(f"{name} is {symbol}" for name, symbol in corrected.items())
        notes.append(f"Elements were corrected from names and distances: {listed}.")
    return numbers


def _number(symbol: str) -> int:
    if symbol.lower() == "none":
        return 0
    if not atomic_numbers.get(symbol.capitalize()):
        raise InputError(f"{symbol!r} is not an element. Give a symbol such as Cl, or 'none'.")
    return atomic_numbers[symbol.capitalize()]


def _implied(atom: Atom, first: Atoms) -> int | None:
    letters = re.sub("[^A-Z]", "", atom.name.upper())
    if atom.residue.n_atoms == 1 and letters in IONS:
        return atomic_numbers[IONS[letters]]
    # Any name may begin with SI or SE, but only the halogens' go on with other letters.
    key = letters[:2] if letters[:2] in ("CL", "BR") else letters
    if key in MISTAKEN and first.numbers[atom.index] in (0, MISTAKEN[key][0]):
        others = [other.index for other in atom.residue.atoms if other is not atom]
        if others and first.get_distances(atom.index, others, mic=True).min() > MISTAKEN[key][1]:
            return atomic_numbers[key.capitalize()]
    return None
