"""The multicentre index of a ring from GFN2-xTB, which labels the ring read-out."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np
from ase import Atoms

from nnpot.chemistry.electrons import stated_state
from nnpot.errors import InputError
from nnpot.units import BOHR


def ring_indices(atoms: Atoms, rings: Sequence[Sequence[int]]) -> np.ndarray | None:
    """[rings] Each ring's index over benzene's, or None if the calculation does not converge."""
    found = _projector(atoms)
    if found is None:
        return None
    return np.array([multicentre_index(*found, ring) for ring in rings]) / _benzene()


def multicentre_index(projector: np.ndarray, owners: np.ndarray, ring: Sequence[int]) -> float:
    """2^(n-2) times the trace of the atom blocks' product, summed over all tours of the ring.

    `projector` is that on the occupied orbitals in an orthogonal basis, and `owners` says which
    atom each basis function is on. Tours that have visited the same atoms are summed before they
    go on, so an eight-ring takes 127 products and not 35,000.
    """
    functions = np.flatnonzero(np.isin(owners, ring))
    block, owners = projector[np.ix_(functions, functions)], owners[functions]
    home = owners == ring[0]
    onward: dict[tuple[int, ...], np.ndarray] = {(): block[home]}
    for n_visited in range(1, len(ring)):
        onward = {
            visited: np.matmul(
                sum(
                    onward[visited[:k] + visited[k + 1 :]] * (owners == last)
                    for k, last in enumerate(visited)
                ),
                block,
            )
            for visited in combinations(ring[1:], n_visited)
        }
    return 2.0 ** (len(ring) - 2) * float(np.trace(onward[tuple(ring[1:])][:, home]))


def _projector(atoms: Atoms) -> tuple[np.ndarray, np.ndarray] | None:
    try:
        from tblite.interface import Calculator
    except ImportError:
        raise InputError("Ring labels need GFN2-xTB. Run `pip install tblite`.") from None
    charge = stated_state(atoms)
    calculator = Calculator("GFN2-xTB", atoms.numbers, atoms.positions / BOHR, charge=charge)
    for name, value in {"verbosity": 0, "save-integrals": 1, "accuracy": 100.0}.items():
        calculator.set(name, value)
    try:
        result = calculator.singlepoint()
    except RuntimeError:
        return None
    values, vectors = np.linalg.eigh(result.get("overlap-matrix"))
    root = (vectors * np.sqrt(values)) @ vectors.T
    owners = calculator.get("shell-map")[calculator.get("orbital-map")]
    return 0.5 * root @ result.get("density-matrix") @ root, owners


@cache
def _benzene() -> float:
    angles = np.radians(60 * np.arange(6))
    hexagon = np.c_[np.cos(angles), np.sin(angles), np.zeros(6)]
    found = _projector(Atoms("C6H6", np.r_[1.39 * hexagon, 2.475 * hexagon]))
    assert found is not None
    return multicentre_index(*found, range(6))
