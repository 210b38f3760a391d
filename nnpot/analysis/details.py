"""The parts of a result that are computed when they are first asked for: explanations and maps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from ase.data import vdw_radii
from scipy.spatial.distance import cdist

from nnpot.analysis.results import Map
from nnpot.analysis.sites import MAX_ATOMS, ghost_number
from nnpot.analysis.targets import Target, energy_target, ring_target
from nnpot.dynamics.ghost import ghost_energies
from nnpot.dynamics.point_charge import CLEARANCE, field_binding
from nnpot.external.lookup import AnyEngine
from nnpot.reading.subject import Subject
from nnpot.runtime.engine import Engine
from nnpot.units import KCAL_PER_MOL_PER_EV

EXPLAINED_FRAMES = 4
CONTACT = 4.0
"""Å."""
SPACING, MARGIN, MOST_POINTS = 0.4, 3.5, 150_000
"""A map's grid is this fine in Å and reaches so far, unless that takes more points."""
POINTS_PER_ATOM = 60
DEEPEST = -500.0
"""kcal/mol. Maps level off here, inside the atoms."""


@dataclass(frozen=True, eq=False)
class Details:
    """What is needed for them. Other models, and subjects over the probes' limit, get neither.

    Attributes
    ----------
    subject
        Without its frames.
    frames : [frames, atoms, 3]
        The first, and then those to explain.
    residues
        The atoms of each residue that the selection holds.
    """

    engine: AnyEngine
    subject: Subject
    frames: np.ndarray
    rings: Sequence[Sequence[int]]
    sites: dict[str, Target]
    residues: Sequence[np.ndarray]
    probes: Sequence[str]
    rule: str

    def explained(self) -> pd.DataFrame:
        """See `Analysis.explained`."""
        subject, graph = self.subject, self.subject.graph
        if len(subject.indices) > MAX_ATOMS or not isinstance(self.engine, Engine):
            return pd.DataFrame(columns=["kind", "atoms", "elements"])
        own, in_ring = np.arange(subject.n_own), np.concatenate([[-1], *graph.rings])
        rows = [("atom", atom) for atom in own[:, None]]
        for group in filter(len, (group[group < subject.n_own] for group in graph.groups)):
            rows.append(("ring system" if np.isin(group, in_ring).any() else "chain", group))
        rows += [("residue", atoms) for atoms in self.residues if len(self.residues) > 1]
        gaps = np.mean([cdist(frame[own], frame[own]) for frame in self.frames[1:]], axis=0)
        pairs = np.argwhere(np.triu(gaps < CONTACT, 1))
        kinds = [("bond" if tuple(pair) in graph.bond_set else "contact", pair) for pair in pairs]

        table = pd.DataFrame(
            [{"kind": kind, **subject.label(atoms)} for kind, atoms in rows + kinds]
        )
        for name, unit, targets in self._targets(self.engine):
            atoms, matrix = np.zeros(len(graph.numbers)), np.zeros((len(graph.numbers),) * 2)
            for target in targets:
                atoms += target.by_atom(self.rule)[1].sum(axis=1)
                found = target.by_pair(self.rule)
                matrix[found["first"], found["second"]] += found["relevance"]
            values = [*(atoms[members].sum() for _, members in rows), *matrix[tuple(pairs.T)]]
            table[name] = np.array(values) * unit / len(targets)
        return table

    def maps(self) -> dict[str, Map]:
        """See `Analysis.maps`."""
        origin = self.frames[0].min(axis=0) - MARGIN
        extent = np.ptp(self.frames[0], axis=0) + 2 * MARGIN
        spacing = max(SPACING, float(extent.prod() / MOST_POINTS) ** (1 / 3))
        shape = np.ceil(extent / spacing).astype(int) + 1
        points = origin + spacing * np.indices(shape).reshape(3, -1).T
        return {
            name: Map(origin, spacing, self._binding(name, points).reshape(shape))
            for name in self._mapped()
        }

    def surface(self) -> pd.DataFrame:
        """See `Analysis.surface`."""
        positions, radii = self.frames[0], CLEARANCE * vdw_radii[self.subject.graph.numbers]
        spiral = np.arange(POINTS_PER_ATOM)
        z, turn = 1 - (2 * spiral + 1) / POINTS_PER_ATOM, np.pi * (3 - 5**0.5) * spiral
        sphere = np.c_[np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z]
        owners = np.arange(self.subject.n_own if self._mapped() else 0)
        points = (positions[owners, None] + radii[owners, None, None] * sphere).reshape(-1, 3)
        outside = (cdist(points, positions) > radii - 1e-6).all(axis=1)
        table = pd.DataFrame(points[outside], columns=["x", "y", "z"])
        table["nearest"] = self.subject.indices[np.repeat(owners, POINTS_PER_ATOM)[outside]]
        return table.assign(
            **{name: self._binding(name, points[outside]) for name in self._mapped()}
        )

    def _targets(self, engine: Engine) -> Iterator[tuple[str, float, list[Target]]]:
        structures = [self.subject.atoms(frame) for frame in self.frames[1:]]
        yield "energy", 1.0, [energy_target(engine, atoms) for atoms in structures]
        for ring in self.rings:
            targets = [ring_target(engine, atoms, ring) for atoms in structures]
            yield f"ring {self.subject.label(ring)['atoms']}", 1.0, targets
        yield from ((name, KCAL_PER_MOL_PER_EV, [target]) for name, target in self.sites.items())

    def _mapped(self) -> list[str]:
        small = len(self.subject.indices) <= MAX_ATOMS
        return [name for name in self.probes if small and (name == "charge" or ghost_number(name))]

    def _binding(self, name: str, points: np.ndarray) -> np.ndarray:
        batch = self.subject.batch(frame := self.frames[:1])
        if (number := ghost_number(name)) and isinstance(self.engine, Engine):
            binding = -ghost_energies(self.engine, batch, number, points)
        else:
            charges, blocks = (
                self.engine(batch).charges[None],
                np.array_split(points, 1 + len(points) // 2000),
            )
            found = [
                field_binding(self.subject.graph, block[None], frame, charges) for block in blocks
            ]
            binding = np.concatenate([values[0] for values, _ in found])
        return np.maximum(KCAL_PER_MOL_PER_EV * binding, DEEPEST)
