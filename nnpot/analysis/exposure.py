"""Whether a site is open, or blocked or hydrogen-bonded by the molecule or its surroundings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from ase.data import vdw_radii
from scipy.spatial.distance import cdist

from nnpot.dynamics.directions import open_directions
from nnpot.dynamics.point_charge import face_points
from nnpot.reading.subject import Snapshot, Subject

BESIDE_HEAVY, BESIDE_HYDROGEN, OVER_RING = 2.9, 1.95, 3.3
"""Å from a site to the oxygen of a water that is bound there."""
CLASH = 0.75
"""Share of the summed van der Waals radii, within which that water does not fit."""
LONGEST_BOND, NARROWEST_ANGLE = 2.5, 120.0
"""Å and degrees, at the hydrogen: the hydrogen bond of Baker and Hubbard."""
DONORS, ACCEPTORS = (7, 8, 16), (7, 8, 16, 17)
NEAR = 7.0
"""Å. Nothing farther from the subject's bounding box can touch a site."""


class Exposure:
    """The sites of a subject in some of its frames."""

    def __init__(self, subject: Subject, frames: Sequence[Snapshot]) -> None:
        self._subject, self._frames, self._system = subject, frames, subject.system.graph
        self._positions = np.array([frame.positions for frame in frames])
        self._near = []
        for frame in frames:
            low, high = frame.positions.min(axis=0) - NEAR, frame.positions.max(axis=0) + NEAR
            self._near.append(
                np.flatnonzero(((frame.system > low) & (frame.system < high)).all(axis=1))
            )
        both_ways = np.r_[self._system.bonds, self._system.bonds[:, ::-1]]
        ends = self._system.numbers[both_ways]
        polar = both_ways[(ends[:, 0] == 1) & np.isin(ends[:, 1], DONORS)]
        self._holder = np.full(len(self._system.numbers), -1)
        self._holder[polar[:, 0]] = polar[:, 1]
        # ASE has no radius for some metals.
        self._radii = np.nan_to_num(vdw_radii[self._system.numbers], nan=2.0)
        self._of_atom = cache(self._measure)

    def columns(self, atoms: Sequence[int], *, is_face: bool = False) -> dict[str, object]:
        """The table columns of a ring's faces, or the means over equivalent atoms."""
        if is_face:
            points = face_points(self._positions, tuple(atoms), OVER_RING)
            accessibility, occupancy = self._fits(points, atoms).mean(), 0.0
        else:
            accessibility, occupancy = np.mean([self._of_atom(atom) for atom in atoms], axis=0)
        state = "occupied" if accessibility < 0.5 or occupancy >= 0.5 else "open"
        return {"state": state, "accessibility": accessibility, "occupancy": occupancy}

    def is_open_alone(self, atom: int) -> np.ndarray:
        """[frames] Whether the subject's own atoms leave room at the site."""
        numbers = self._subject.graph.numbers
        rows = zip(self._points(atom), self._positions, strict=True)
        others = np.arange(len(numbers)) != atom
        return np.array(
            [_has_room(points, own[others], vdw_radii[numbers[others]]) for points, own in rows]
        )

    def _measure(self, atom: int) -> tuple[float, float]:
        bonded = [
            self._is_bonded(frame, near, atom)
            for frame, near in zip(self._frames, self._near, strict=True)
        ]
        return self._fits(self._points(atom), [atom]).mean(), float(np.mean(bonded))

    def _points(self, atom: int) -> np.ndarray:
        graph = self._subject.graph
        reach = BESIDE_HYDROGEN if graph.numbers[atom] == 1 else BESIDE_HEAVY
        return self._positions[:, atom, None] + reach * open_directions(
            graph, self._positions, atom
        )

    def _fits(self, points: np.ndarray, site: Sequence[int]) -> np.ndarray:
        """[frames] Whether a water fits at one of `points`. Other waters would make way for it."""
        own, fits = self._subject.piece.indices[list(site)], []
        for frame, near, places in zip(self._frames, self._near, points, strict=True):
            solid = near[~self._system.is_water[near] & (near[:, None] != own).all(axis=1)]
            fits.append(_has_room(places, frame.system[solid], self._radii[solid]))
        return np.array(fits)

    def _is_bonded(self, frame: Snapshot, near: np.ndarray, atom: int) -> bool:
        """Whether a polar hydrogen gives a hydrogen bond, or a heavy atom takes one."""
        numbers, site = self._system.numbers, self._subject.piece.indices[[atom]]
        hydrogens, acceptors = (site, near) if numbers[site] == 1 else (near, site)
        hydrogens = hydrogens[self._holder[hydrogens] >= 0]
        has_pair = self._system.degrees[acceptors] < 4
        acceptors = acceptors[np.isin(numbers[acceptors], ACCEPTORS) & has_pair]
        at = frame.system[hydrogens, None]
        bond, reach = frame.system[self._holder[hydrogens], None] - at, frame.system[acceptors] - at
        length = np.linalg.norm(reach, axis=2)
        straight = np.vecdot(bond, reach) < np.cos(
            np.radians(NARROWEST_ANGLE)
        ) * length * np.linalg.norm(bond, axis=2)
        return bool((straight & (length < LONGEST_BOND)).any())


def _has_room(points: np.ndarray, positions: np.ndarray, radii: np.ndarray) -> bool:
    return bool((cdist(points, positions) > CLASH * (radii + vdw_radii[8])).all(axis=1).any())
