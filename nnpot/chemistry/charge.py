"""The total charge that a structure's bonds imply."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from ase.data import chemical_symbols

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import Lewis, lewis_structure
from nnpot.errors import InputError

CLEAR_MARGIN = 0.75
"""Structures of different charge whose costs are closer than this are equally likely."""
REDOX_MARGIN = 3.5
"""Within this, and with no charged carbon, a rival is real too, as quinone's dianion is."""
CLEAR_LENGTH = 0.03
"""Å."""
CLEAR_DIONE = 0.15
"""Å. O=C-C=O is 0.26 or more past halfway to its dianion, and catecholate is still 0.06 past."""
HALFWAY = {(6, 6): 1.40, (6, 7): 1.34, (6, 8): 1.28, (7, 7): 1.31, (6, 16): 1.70}
"""Å, between a conjugated single bond and a double one."""


def infer_charge(
    graph: Graph,
    indices: np.ndarray | None = None,
    *,
    formal: np.ndarray | None = None,
    frames: np.ndarray | None = None,
) -> int:
    """Add up the molecules' charges, or raise where one is unclear.

    Parameters
    ----------
    indices : [atoms]
        They name the atoms in the error message.
    formal : [atoms]
        Formal charges from a file. A molecule that has any is taken at their word.
    frames : [frames, atoms, 3], Å
        Whole molecules. Their bond lengths can show that the likeliest structure is not the one.
    """
    known: dict[bytes, int | None] = {}
    total = 0
    for fragment, molecule in zip(graph.fragments, graph.molecules(), strict=True):
        if formal is not None and formal[fragment].any():
            total += int(formal[fragment].sum())
            continue
        key = molecule.numbers.tobytes() + molecule.bonds.tobytes()
        if key not in known:
            known[key] = _clear_charge(molecule, None if frames is None else frames[:, fragment])
        if (charge := known[key]) is None:
            atom = fragment[0] if indices is None else indices[fragment[0]]
            raise InputError(
                f"The charge of the molecule that holds atom {atom} "
                f"({chemical_symbols[molecule.numbers[0]]}) is unclear from its bonds. Check that "
                "it is no radical and has all its hydrogens, and give the total (charge= or "
                "--charge) or its SMILES (template= or --template)."
            )
        total += charge
    return total


def check_charge(graph: Graph, charge: int, frames: np.ndarray) -> None:
    """Refuse a total charge that needs far stranger valences than another, or another shape."""
    best = [likeliest(molecule) for molecule in graph.molecules()]
    known = [lewis for lewis in best if lewis is not None]
    implied = sum(int(lewis.charges.sum()) for lewis in known)
    if len(known) < len(best):
        return
    if implied == charge:
        for atoms, molecule, lewis in zip(graph.fragments, graph.molecules(), known, strict=True):
            if lewis.charges.sum() and _is_bent_where_linear(molecule, frames[:, atoms], lewis):
                raise InputError(
                    f"With a charge of {charge:+d} the molecule would be straight at an atom "
                    "where it is bent, so it is a radical or lacks atoms. Give the whole molecule."
                )
        return
    stated = lewis_structure(graph, charge, charge)
    if stated is None or stated.cost - sum(lewis.cost for lewis in known) > REDOX_MARGIN:
        raise InputError(
            f"The total charge is given as {charge:+d}, but the bonds and hydrogens are those of "
            f"{implied:+d}. Correct the charge or the structure; or, if it is meant, state the "
            "structure as SMILES (template= or --template)."
        )


def likeliest(molecule: Graph) -> Lewis | None:
    """`lewis_structure`, solved once for all the molecules of a solvent."""
    return _solved(molecule.numbers.astype(int).tobytes(), molecule.bonds.astype(int).tobytes())


@lru_cache(maxsize=256)
def _solved(numbers: bytes, bonds: bytes) -> Lewis | None:
    return lewis_structure(
        Graph(np.frombuffer(numbers, int), np.frombuffer(bonds, int).reshape(-1, 2))
    )


def _clear_charge(molecule: Graph, frames: np.ndarray | None) -> int | None:
    best = likeliest(molecule)
    if best is None:
        return None
    charge = int(best.charges.sum())
    if charge and frames is not None and _is_bent_where_linear(molecule, frames, best):
        return None
    for bounds in ((-np.inf, charge - 1), (charge + 1, np.inf)):
        if (rival := lewis_structure(molecule, *bounds)) is None:
            continue
        margin = rival.cost - best.cost
        if margin < CLEAR_MARGIN:
            return None
        is_real = margin < REDOX_MARGIN and not rival.charges[molecule.numbers == 6].any()
        if is_real and _has_oxocarbon_ring(molecule):
            return None
        if is_real and frames is not None and _fits(molecule, frames, rival, best):
            return None
    return charge


def _has_oxocarbon_ring(molecule: Graph) -> bool:
    """Squarate and its kin spread their charge so evenly that no bond shows it clearly."""
    ends = np.isin(molecule.numbers, (8, 16)) & (molecule.degrees == 1)
    holders = molecule.bonds[ends[molecule.bonds[:, ::-1]]]
    return any(np.isin(ring, holders).all() for ring in molecule.rings)


def _is_bent_where_linear(molecule: Graph, frames: np.ndarray, best: Lewis) -> bool:
    """An acetyl radical has the bonds of an acylium ion, but not its straight line."""
    valences = np.bincount(molecule.bonds.ravel(), np.repeat(best.orders, 2), len(molecule.numbers))
    linear = np.flatnonzero((valences == 4) & (molecule.numbers < 10))
    return any(molecule.is_bent(frames, atom) for atom in linear.tolist())


def _fits(molecule: Graph, frames: np.ndarray, rival: Lewis, best: Lewis) -> bool:
    """Whether the bond lengths, summed where the two differ, fail to favour the best structure."""
    lengths = molecule.lengths(frames).mean(axis=0)
    pairs = np.sort(molecule.numbers[molecule.bonds], axis=1).tolist()
    halfway = np.array([HALFWAY.get((a, b), np.nan) for a, b in pairs])
    change = rival.orders - best.orders
    evidence = (change * (halfway - lengths))[change != 0]
    is_dione = sorted(change[change != 0]) == [-1, -1, 1]
    # A sum of NaN is no evidence: those rivals are reduced nitro and sulfonyl groups.
    return len(evidence) > 2 and bool(evidence.sum() > -(CLEAR_DIONE if is_dione else CLEAR_LENGTH))
