"""Where an atom is open to approach: its lone pairs and π faces, from the geometry of its bonds.

Positions are [..., atoms, 3] throughout: one frame or many.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nnpot.chemistry.graph import Graph

LINEAR_BELOW = 0.4
"""The length of the sum of two bond directions, below which they count as opposite (157°)."""
PYRAMIDAL_ABOVE = 0.7
"""The length of the sum of three bond directions, above which only the apex is open."""


def open_directions(graph: Graph, positions: np.ndarray, site: int) -> np.ndarray:
    """[..., directions, 3] Unit vectors that follow the atom's bonds, and so turn with it.

    Where frames differ in their number of directions, those with fewer repeat one.
    """
    neighbours, number = graph.neighbours[site], graph.numbers[site]
    if not neighbours:
        return np.broadcast_to(np.eye(3)[:1], (*positions.shape[:-2], 1, 3))
    bonds = _unit(positions[..., neighbours, :] - positions[..., site, None, :])
    outward = -bonds.sum(axis=-2, keepdims=True)
    spread = np.linalg.norm(outward, axis=-1, keepdims=True)
    hint = landmark(graph, positions, site)[..., None, :]
    first, second, third = (bonds[..., k : k + 1, :] for k in range(3))
    if len(neighbours) == 1:
        if number == 1:
            return outward
        staggered = len(graph.neighbours[neighbours[0]]) > 3
        azimuths = (60, 180, 300) if staggered else (0, 180)
        ring = _cone(outward, hint, 75.0 if number == 16 else 62.0, azimuths)
        return np.concatenate([outward, ring], axis=-2)
    if len(neighbours) == 2:
        belt = _cone(_unit(first - second), hint, 90.0, (0, 90, 180, 270))
        outward = _unit(outward)
        pairs = _cone(outward, np.cross(first, second), 75.0 if number > 10 else 50.0, (0, 180))
        return _either(spread < LINEAR_BELOW, belt, np.concatenate([outward, pairs], axis=-2))
    normal = _unit(np.cross(second - first, third - first))
    apex = normal * np.sign(np.vecdot(normal, outward))[..., None]
    return _either(spread <= PYRAMIDAL_ABOVE, np.concatenate([normal, -normal], axis=-2), apex)


def plane_normal(points: np.ndarray) -> np.ndarray:
    """[..., 3] The unit normal of the plane that best fits `points` [..., points, 3]."""
    return np.linalg.svd(points - points.mean(axis=-2, keepdims=True))[2][..., 2, :]


def landmark(graph: Graph, positions: np.ndarray, site: int) -> np.ndarray:
    """[..., 3] A vector to an atom two bonds away, chosen by chemistry and not by atom order."""
    beyond = np.array([b for a in graph.neighbours[site] for b in graph.neighbours[a] if b != site])
    if not len(beyond):
        return np.zeros((*positions.shape[:-2], 3))
    heaviest = beyond[graph.numbers[beyond] == graph.numbers[beyond].max()]
    vectors = positions[..., heaviest, :] - positions[..., site, None, :]
    farthest = np.vecdot(vectors, vectors).argmax(axis=-1)
    return np.take_along_axis(vectors, farthest[..., None, None], axis=-2)[..., 0, :]


def across(axis: np.ndarray, hint: np.ndarray) -> np.ndarray:
    """The unit vector perpendicular to `axis` that is nearest to `hint`, or any if none is."""
    side = hint - np.vecdot(hint, axis)[..., None] * axis
    any_side = np.cross(axis, np.eye(3)[np.abs(axis).argmin(axis=-1)])
    return _unit(np.where(np.linalg.norm(side, axis=-1, keepdims=True) < 1e-6, any_side, side))


def _either(condition: np.ndarray, more: np.ndarray, fewer: np.ndarray) -> np.ndarray:
    """`more` in the frames that meet the condition, and `fewer`, which lacks one, in the rest."""
    if not condition.any():
        return fewer
    return np.where(condition, more, np.concatenate([fewer, fewer[..., :1, :]], axis=-2))


def _cone(axis: np.ndarray, hint: np.ndarray, tilt: float, azimuths: Sequence[int]) -> np.ndarray:
    side = across(axis, hint)
    angles = np.radians(azimuths)[:, None]
    around = np.cos(angles) * side + np.sin(angles) * np.cross(axis, side)
    return np.cos(np.radians(tilt)) * axis + np.sin(np.radians(tilt)) * around


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)
