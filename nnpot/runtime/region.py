"""The particles of a larger system that a model describes, with hydrogens on cut bonds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nnpot.chemistry.caps import Piece, with_caps
from nnpot.chemistry.charge import infer_charge, likeliest
from nnpot.chemistry.electrons import agreed_charge
from nnpot.chemistry.graph import Graph
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.runtime.checks import check_composition, check_elements

SATURATED = {6: 4, 7: 3, 8: 2, 15: 3, 16: 2}
"""By element, the bonds of an atom that has only single ones."""


@dataclass(frozen=True, eq=False)
class Region:
    """Chosen atoms in ascending order, then a link hydrogen for each cut bond; and their charge."""

    piece: Piece
    charge: int

    @property
    def atoms(self) -> np.ndarray:
        """The chosen particles."""
        return self.piece.indices[: self.piece.n_real]

    def sees_images(self, n_particles: int) -> bool:
        """Whether a box makes it periodic. One molecule meets its images classically."""
        return self.piece.n_real == n_particles or len(self.piece.graph.fragments) > 1

    def ions(self) -> dict[int, int]:
        """Formal charges by particle, without those that a bonded atom cancels, as in nitro."""
        graph, formal = self.piece.graph, np.zeros(len(self.piece.indices), dtype=int)
        for atoms, molecule in zip(graph.fragments, graph.molecules(), strict=True):
            if (lewis := likeliest(molecule)) is not None:
                formal[atoms] = lewis.charges
        if formal.sum() != self.charge:
            return {}
        for ends in graph.bonds[formal[graph.bonds].prod(axis=1) < 0]:
            formal[ends] -= np.sign(formal[ends]) * (formal[ends].prod() < 0)
        return {int(self.piece.indices[k]): int(formal[k]) for k in np.flatnonzero(formal)}


def find_region(
    whole: Graph,
    atoms: np.ndarray,
    model: Model | None,
    charge: int | None,
    *,
    formal: np.ndarray | None = None,
    name: Callable[[int], str] = str,
) -> Region:
    """Check the ascending `atoms`, cap them, and settle their total charge.

    Parameters
    ----------
    whole
        All particles, with the number 0 for those that have no element.
    formal : [particles]
        Formal charges, if the input has them.
    name
        How a message names a particle.
    """
    if not len(atoms):
        raise InputError("No atoms were chosen for the neural potential. Give at least one.")
    for index in atoms[whole.numbers[atoms] == 0]:
        raise InputError(
            f"Atom {name(index)} has no element. Give it one, or if it is a virtual site, "
            "remove it from the topology."
        )
    check_elements(model, whole.numbers[atoms], atoms)
    cuts = whole.bonds_leaving(atoms)
    cuts = cuts[np.lexsort(cuts.T[::-1])]
    for inside, outside in cuts.tolist():
        if reason := _why_not_cut(whole, inside, outside, cuts[:, 1]):
            raise InputError(
                f"The chosen atoms cut the bond between {name(inside)} and {name(outside)}, which "
                f"{reason}. Cut a single bond instead, best between saturated carbons."
            )
    piece = with_caps(whole, atoms, len(atoms), np.searchsorted(atoms, cuts[:, 0]), cuts[:, 1])
    if (total := agreed_charge({"charge": charge})) is None:
        own = None if formal is None else np.pad(formal[atoms], (0, len(cuts)))
        total = infer_charge(piece.graph, piece.indices, formal=own)
    if model is not None:
        check_composition(model, piece.graph.numbers, total)
    return Region(piece, total)


def _why_not_cut(whole: Graph, inside: int, outside: int, outsides: np.ndarray) -> str | None:
    ends = (inside, outside)
    if min(whole.degrees[[*ends]]) == 1:
        return "holds a terminal atom"
    if (outsides == outside).sum() > 1:
        return "leads to the same atom as another cut"
    if all(whole.degrees[end] < SATURATED.get(whole.numbers[end], 4) for end in ends):
        return "may be a multiple bond"
    near = set(ends)
    for _ in range(4):
        near |= {other for atom in near for other in whole.neighbours[atom]}
    local = np.array([*ends, *near.difference(ends)])
    if any({0, 1} <= set(ring) for ring in whole.subset(local).conjugated_rings):
        return "lies in a conjugated ring"
    return None
