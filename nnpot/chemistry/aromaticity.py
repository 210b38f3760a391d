"""The classical measures of a ring: HOMA from its bond lengths, and Hückel's electron count."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import Lewis

# The optimal length in Å and the constant in 1/Å², of Krygowski, J. Chem. Inf. Comput. Sci. 33, 70.
HOMA = {
    (6, 6): (1.388, 257.7),
    (6, 7): (1.334, 93.52),
    (6, 8): (1.265, 157.38),
    (6, 15): (1.698, 118.91),
    (6, 16): (1.677, 94.09),
    (7, 7): (1.309, 130.33),
    (7, 8): (1.248, 57.21),
}
FLAT_WITHIN = 0.15
"""Å, root mean square from the best plane. Cyclooctatetraene's tub has 0.4."""


def homa(graph: Graph, ring: Sequence[int], positions: np.ndarray) -> np.ndarray:
    """[...] The index in `positions` [..., atoms, 3]; NaN if a bond has no published constants."""
    bonds = np.c_[ring, np.roll(ring, 1)]
    pairs = np.sort(graph.numbers[bonds]).tolist()
    optimal, constant = np.array([HOMA.get((a, b), (np.nan, np.nan)) for a, b in pairs]).T
    return 1 - (constant * (graph.lengths(positions, bonds) - optimal) ** 2).mean(axis=-1)


def antiaromatic(graph: Graph, lewis: Lewis, frames: np.ndarray) -> list[tuple[int, ...]]:
    """The flat, conjugated rings with 4n π electrons, in `frames` [frames, atoms, 3].

    A ring with an odd count takes that of its fused system's perimeter, as in pentalene.
    """
    rings = graph.conjugated_rings
    members = np.array([np.isin(np.arange(len(graph.numbers)), ring) for ring in rings], dtype=int)
    if not rings:
        return []
    electrons = _pi_electrons(graph, lewis, members.sum(axis=0) > 0)
    system = connected_components(members @ members.T > 1)[1]
    found = []
    for ring, label in zip(rings, system, strict=True):
        own, fused = electrons[list(ring)], members[system == label].sum(axis=0)
        count = own.sum()
        if count % 2 and fused.max() < 3:
            count = electrons[fused > 0].sum()
        # Quinones and imides count to four as well, but their carbonyl groups break the circuit.
        broken = (own == 0).sum() > 1 or ((own == 0).any() and (own == 2).any())
        if count % 4 == 0 and not broken and _is_flat(frames[:, ring]):
            found.append(ring)
    return found


def _pi_electrons(graph: Graph, lewis: Lewis, in_ring: np.ndarray) -> np.ndarray:
    """[atoms] One for a π bond, two for a lone pair, and none for a cation or a carbonyl carbon."""
    electrons = np.where((graph.numbers == 6) & (lewis.charges >= 0), 0, 2)
    multiple = graph.bonds[lewis.orders > 1]
    for atom, other in np.r_[multiple, multiple[:, ::-1]]:
        withdrawn = graph.numbers[other] in (8, 16) or lewis.charges[other] > 0
        electrons[atom] = 0 if withdrawn and not in_ring[other] else 1
    return electrons


def _is_flat(points: np.ndarray) -> bool:
    spread = np.linalg.svd(points - points.mean(axis=1, keepdims=True), compute_uv=False)[:, 2]
    return bool(np.median(spread) < FLAT_WITHIN * points.shape[1] ** 0.5)
