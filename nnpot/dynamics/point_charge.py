"""The point test charge: its energy in the field of the atomic charges."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from ase.data import vdw_radii

from nnpot.chemistry.graph import Graph
from nnpot.dynamics.adducts import site_classes
from nnpot.dynamics.directions import plane_normal
from nnpot.dynamics.probes import PROBES
from nnpot.units import COULOMB

PROBE = PROBES["charge"]
FACE_HEIGHT = 2.4
"""Å above a ring's centre, where a sodium ion sits on benzene."""
CLEARANCE = 1.1
"""A point within this many van der Waals radii of another atom is blocked."""


@dataclass(frozen=True)
class ChargeSite:
    """Equivalent atoms with lone pairs, or the atoms of a conjugated ring."""

    atoms: tuple[int, ...]
    is_face: bool


def charge_sites(graph: Graph, n_atoms: int | None = None) -> list[ChargeSite]:
    """Where the test charge is placed, among the first `n_atoms`."""
    rings = [ring for ring in graph.conjugated_rings if n_atoms is None or max(ring) < n_atoms]
    lone_pairs = [ChargeSite(atoms, False) for atoms in site_classes(PROBE, graph, n_atoms)]
    return lone_pairs + [ChargeSite(ring, True) for ring in rings]


def face_points(positions: np.ndarray, ring: tuple[int, ...], height: float) -> np.ndarray:
    """[..., 2, 3] The points over both faces of a ring, in `positions` [..., atoms, 3]."""
    corners = positions[..., ring, :]
    up = height * plane_normal(corners)
    return corners.mean(axis=-2, keepdims=True) + np.stack([up, -up], axis=-2)


def field_binding(
    graph: Graph, points: np.ndarray, positions: np.ndarray, charges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[frames, points] eV released by the charge at `points` [frames, points, 3], and its room.

    The room is 1 outside the molecular surface, and less within.
    """
    vectors = points[:, :, None] - positions[:, None]
    distances = np.sqrt(np.vecdot(vectors, vectors))
    # Inside an atom the point-charge potential diverges, so it is held at its value on the surface.
    surface = CLEARANCE * vdw_radii[graph.numbers]
    binding = -PROBE.charge * COULOMB * (charges[:, None] / np.maximum(distances, surface)).sum(-1)
    return binding, np.minimum((distances / surface).min(axis=-1), 1.0)


def charge_binding(
    graph: Graph, site: ChargeSite, positions: np.ndarray, charges: np.ndarray
) -> np.ndarray:
    """[frames] eV released by a charge of +1 at the site's best open point.

    `positions` is [frames, atoms, 3] and `charges` [frames, atoms]. Equivalent atoms are averaged.
    """
    if site.is_face:
        return _best(graph, face_points(positions, site.atoms, FACE_HEIGHT), positions, charges)
    poses = (PROBE.poses(graph, positions, atom)[:, :, 0] for atom in site.atoms)
    return np.mean([_best(graph, points, positions, charges) for points in poses], axis=0)


def _best(
    graph: Graph, points: np.ndarray, positions: np.ndarray, charges: np.ndarray
) -> np.ndarray:
    binding, room = field_binding(graph, points, positions, charges)
    return np.where(room == room.max(axis=1, keepdims=True), binding, -np.inf).max(axis=1)
