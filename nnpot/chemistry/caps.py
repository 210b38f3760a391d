"""Cutting a piece out of larger molecules, with hydrogens on the bonds that were cut."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
from ase.data import covalent_radii

from nnpot.chemistry.graph import Graph

HYDROGEN_RADIUS = 0.33
"""Å. With carbon's covalent radius it gives a bond of 1.09."""


@dataclass(frozen=True, eq=False)
class Piece:
    """The chosen atoms, then those that complete their groups, then the caps.

    Attributes
    ----------
    indices : [atoms]
        Where each stands in the whole. A cap has the index of the atom that it replaces.
    holders : [caps]
        The atom of the piece that each cap is bonded to.
    """

    graph: Graph
    indices: np.ndarray
    n_chosen: int
    holders: np.ndarray

    @property
    def n_real(self) -> int:
        """Atoms that are no caps."""
        return len(self.indices) - len(self.holders)

    @property
    def owners(self) -> np.ndarray:
        """[atoms] Like `indices`, but a cap has the index of its holder."""
        return self.indices[np.r_[: self.n_real, self.holders]]

    @property
    def cap_lengths(self) -> np.ndarray:
        """[caps] Å."""
        return covalent_radii[self.graph.numbers[self.holders]] + HYDROGEN_RADIUS

    def capped(self, positions: np.ndarray) -> np.ndarray:
        """`positions` [..., atoms, 3] of the `indices`, with each cap drawn in along its bond."""
        result, holders = positions.copy(), positions[..., self.holders, :]
        bonds = positions[..., self.n_real :, :] - holders
        scale = self.cap_lengths[:, None] / np.linalg.norm(bonds, axis=-1, keepdims=True)
        result[..., self.n_real :, :] = holders + scale * bonds
        return result


def cut_out(whole: Graph, chosen: np.ndarray) -> Piece:
    """The chosen atoms, grown until only bonds from saturated carbons are left to cut.

    So no π system, polar bond or charge is disturbed: a residue keeps both its amide groups.
    """
    inside, waiting = set(chosen.tolist()), chosen.tolist()
    touched: Counter[int] = Counter()
    while waiting:
        atom = waiting.pop()
        saturated = whole.numbers[atom] == 6 and whole.degrees[atom] == 4
        for other in (other for other in whole.neighbours[atom] if other not in inside):
            touched[other] += 1
            # Two caps in the place of one atom would overlap.
            if not saturated or whole.numbers[other] == 1 or touched[other] > 1:
                inside.add(other)
                waiting.append(other)
    real = np.r_[chosen, np.setdiff1d(list(inside), chosen)].astype(int)
    cuts = [
        (place, other)
        for place, atom in enumerate(real.tolist())
        for other in whole.neighbours[atom]
        if other not in inside
    ]
    return with_caps(whole, real, len(chosen), *np.array(cuts, dtype=int).reshape(-1, 2).T)


def with_caps(
    whole: Graph, real: np.ndarray, n_chosen: int, holders: np.ndarray, replaced: np.ndarray
) -> Piece:
    """The atoms `real`, and a cap on each of `holders` in the place of an atom of the whole."""
    kept = whole.subset(real)
    bonds = np.r_[np.sort(kept.bonds), np.c_[holders, len(real) + np.arange(len(holders))]]
    graph = Graph(np.r_[kept.numbers, np.ones(len(holders), dtype=int)], bonds)
    return Piece(graph, np.r_[real, replaced], n_chosen, holders)
