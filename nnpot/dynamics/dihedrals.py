"""Holding one dihedral angle of each structure while the rest relaxes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nnpot.runtime.batch import Response, Surface

STIFFNESS = 4.0
"""eV/rad². The steepest torsion of a single bond gives way by a few degrees."""


def dihedrals(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The angles [n] in radians of `corners` [n, 4, 3], and their gradients [n, 4, 3]."""
    near, axis, far = np.diff(corners, axis=1).transpose(1, 0, 2)
    left, right = np.cross(near, axis), np.cross(axis, far)
    length = np.linalg.norm(axis, axis=1)
    angles = np.arctan2(length * np.vecdot(near, right), np.vecdot(left, right))
    first = -(length / np.vecdot(left, left))[:, None] * left
    last = (length / np.vecdot(right, right))[:, None] * right
    lever = (np.vecdot(far, axis)[:, None] * last - np.vecdot(near, axis)[:, None] * first) / (
        length[:, None] ** 2
    )
    return angles, np.stack([first, lever - first, -lever - last, last], axis=1)


def holding(surface: Surface, quartets: np.ndarray, angles: np.ndarray) -> Surface:
    """`surface` with a spring on one dihedral of each structure: atoms [structures, 4], radians."""

    def restrained(positions: np.ndarray) -> Response:
        response = surface(positions)
        now, slopes = dihedrals(positions[quartets])
        forces = response.forces.copy()
        forces[quartets] -= STIFFNESS * np.sin(now - angles)[:, None, None] * slopes
        energy = response.energy + STIFFNESS * (1 - np.cos(now - angles))
        return replace(response, energy=energy, forces=forces)

    return restrained
