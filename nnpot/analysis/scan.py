"""One pass over the trajectory, for everything that is measured on every frame."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from ase.data import covalent_radii

from nnpot.analysis.pocket import Pocket
from nnpot.analysis.relevance import ATOMS_PER_PASS, propagate
from nnpot.analysis.rings import RingScorer
from nnpot.analysis.spool import Spool
from nnpot.dynamics.doubt import doubts
from nnpot.dynamics.point_charge import ChargeSite, charge_binding
from nnpot.errors import InputError, SimulationError
from nnpot.external.lookup import AnyEngine
from nnpot.reading.subject import Frames, Snapshot, Subject
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.runtime.search import batch_pairs
from nnpot.workers.sharing import Workers

KEPT_FRAMES = 64
FORMED_WITHIN, BROKEN_BEYOND = 0.15, 0.5
"""Å beyond the covalent radii. Between the two, a pair stays what it was in the first frame."""


@dataclass(frozen=True, eq=False)
class Scan:
    """Values of the frames that have the bonds of the first. Energies are in eV.

    Attributes
    ----------
    frame, energy, energy_std : [frames]
    force_std, least_certain : [frames]
        The largest force uncertainty, in eV/Å, and the index in the input of the atom that has it.
    unfamiliar : [frames]
        Whether that is too large, or a bond is crushed or half broken.
    rings : [frames, rings]
    charge_sites : [frames, sites]
    relevance : [frames, selected atoms + 1]
        The last column is that of the caps and surroundings.
    relevance_error : [selected atoms + 1]
    positions, charges : [frames, atoms, 3] and [frames, atoms], float32
        Of the subject with its caps, and without its surroundings.
    means
        Over frames: ``relevance``; each selected atom's ``energies`` and ``charges``; ``homa``.
    kept
        Between half of `KEPT_FRAMES` and all of it, evenly spaced.
    n_read
        All frames, those with other bonds too.
    """

    frame: np.ndarray
    energy: np.ndarray
    energy_std: np.ndarray
    force_std: np.ndarray
    least_certain: np.ndarray
    unfamiliar: np.ndarray
    rings: np.ndarray
    charge_sites: np.ndarray
    relevance: np.ndarray
    relevance_error: np.ndarray
    positions: np.ndarray
    charges: np.ndarray
    means: dict[str, np.ndarray]
    kept: list[Snapshot]
    n_read: int


class Portion(NamedTuple):
    """Frames to measure: the subject's `positions`, and each with its pocket, if there is one."""

    numbers: np.ndarray
    positions: np.ndarray
    surrounded: Batch | None


@dataclass(frozen=True, eq=False)
class Scanner:
    """What is measured, and with which rule."""

    engine: AnyEngine
    subject: Subject
    scorer: RingScorer
    sites: Sequence[ChargeSite]
    rule: str
    pocket: Pocket | None

    def scan(self, advance: Callable[[int], None], workers: Workers) -> Scan:
        """Read the subject's frames to their end. `advance` is told how many are done."""
        columns: dict[str, list[np.ndarray]] = defaultdict(list)
        sums: dict[str, np.ndarray] = {}
        kept: list[Snapshot] = []
        n_read, n_used, n_done, spool = 0, 0, 0, Spool()
        positions, charges = Spool(np.float32), Spool(np.float32)

        def portions() -> Iterator[Portion]:
            nonlocal kept, n_read, n_used
            stride = 1
            for chunk in self.subject.chunks:
                self._check_finite(chunk)
                intact = np.flatnonzero(_same_bonds(self.subject, chunk.positions))
                for row in intact.tolist():
                    if n_used % stride == 0:
                        kept.append(self.subject.snapshot(chunk, row))
                    if len(kept) > KEPT_FRAMES:
                        kept, stride = kept[::2], 2 * stride
                    n_used += 1
                n_read += len(chunk.numbers)
                if len(intact):
                    positions.append(chunk.positions[intact])
                    yield self.portion(chunk, intact)

        # The pocket learns its residues as frames come, so it stays with the reader.
        for measured in workers.map(replace(self, pocket=None).measure, portions()):
            spool.append(measured.pop("relevance"))
            charges.append(measured.pop("charges_alone"))
            for name in ("energies", "charges", "homa"):
                sums[name] = sums.get(name, 0) + measured.pop(name).sum(axis=0, dtype=float)
            for name, values in measured.items():
                columns[name].append(values)
            advance(n_done := n_done + len(measured["frame"]))
        if not n_used:
            raise SimulationError(
                "The molecule reacted before the first frame. Use a lower temperature."
            )
        mean, error = spool.statistics()
        return Scan(
            **{name: np.concatenate(values) for name, values in columns.items()},
            relevance=spool.finish(),
            relevance_error=error,
            positions=positions.finish(),
            charges=charges.finish(),
            means={"relevance": mean} | {name: total / n_used for name, total in sums.items()},
            kept=kept,
            n_read=n_read,
        )

    def _check_finite(self, chunk: Frames) -> None:
        for frame, atom, _ in np.argwhere(~np.isfinite(chunk.positions)):
            raise InputError(
                f"In frame {chunk.numbers[frame]}, atom {self.subject.indices[atom]} has a "
                "coordinate that is not a number. The simulation may have blown up; analyse the "
                "frames before it."
            )

    def portion(self, chunk: Frames, rows: np.ndarray) -> Portion:
        """What `measure` needs of these frames of the chunk."""
        surrounded = None
        if self.pocket is not None:
            frames = (self.subject.snapshot(chunk, row) for row in rows)
            surrounded = Batch.from_atoms([*map(self.pocket.structure, frames)])
        return Portion(chunk.numbers[rows], chunk.positions[rows], surrounded)

    def measure(self, portion: Portion) -> dict[str, np.ndarray]:
        """The per-frame fields of `Scan` and of its `means`."""
        subject, frames = self.subject, portion.positions
        found = self._passes(subject.batch(frames), len(subject.indices))
        references = self.engine.references(subject.graph.numbers)
        binding = [charge_binding(subject.graph, s, frames, found["charges"]) for s in self.sites]
        alone = {
            "energy": found["energy"] + references,
            "energy_std": found["energy_std"],
            "charges_alone": found["charges"],
        }
        if portion.surrounded is not None:
            found = self._passes(portion.surrounded, subject.n_own)
        unfamiliar, worst = doubts(subject.graph, subject.graph.lengths(frames), found["force_std"])
        return {
            **found,
            "force_std": found["force_std"].max(axis=1),
            "least_certain": subject.indices[worst],
            "unfamiliar": unfamiliar,
            **alone,
            "frame": portion.numbers,
            "charges": found["charges"][:, : subject.n_own],
            "charge_sites": np.reshape(binding, (len(self.sites), len(frames))).T,
            "homa": self.scorer.homa(frames),
        }

    def _passes(self, batch: Batch, n_charges: int) -> dict[str, np.ndarray]:
        """Structures that all begin with the selected atoms."""
        parts = [self._pass(batch.select(rows), n_charges) for rows in batch.chunks(ATOMS_PER_PASS)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _pass(self, batch: Batch, n_charges: int) -> dict[str, np.ndarray]:
        own = batch.starts[:, None] + np.arange(self.subject.n_own)
        if not isinstance(self.engine, Engine):
            return self._without_layers(batch, own)
        model, result = self.engine.model, propagate(self.engine, batch, self.rule)
        relevance = result.parts.sum(axis=1, dtype=float)
        return {
            "energy": batch.total(result.energies.astype(float)),
            "energy_std": model.uncertainty("energy", batch.total(result.last)),
            "force_std": model.uncertainty("force", result.last[own]),
            "relevance": np.c_[relevance[own], batch.total(relevance) - relevance[own].sum(axis=1)],
            "energies": result.energies[own],
            "charges": result.charges[batch.starts[:, None] + np.arange(n_charges)].astype(float),
            "rings": self.scorer(batch, result.features, own),
        }

    def _without_layers(self, batch: Batch, own: np.ndarray) -> dict[str, np.ndarray]:
        """Another model gives an energy, and at most charges."""
        response, unknown = self.engine(batch), np.full(own.shape, np.nan)
        return {
            "energy": response.energy,
            "energy_std": unknown[:, 0],
            "force_std": unknown,
            "relevance": np.c_[unknown, unknown[:, 0]],
            "energies": unknown,
            "charges": response.charges.reshape(len(batch), -1),
            "rings": self.scorer(batch, unknown, own),
        }


def _same_bonds(subject: Subject, frames: np.ndarray) -> np.ndarray:
    """[frames] Whether no bond has clearly broken, and none has clearly formed."""
    graph, batch = subject.graph, subject.batch(frames)
    radii, n_atoms = covalent_radii[graph.numbers], len(graph.numbers)
    same = (graph.lengths(frames) < radii[graph.bonds].sum(axis=1) + BROKEN_BEYOND).all(axis=1)

    pairs = batch_pairs(batch, batch.positions, 2 * radii.max() + FORMED_WITHIN)
    ends = np.sort(np.c_[pairs.first, pairs.second] % n_atoms, axis=1)
    close = pairs.distances < radii[ends].sum(axis=1) + FORMED_WITHIN
    new = close & ~np.isin(ends @ [n_atoms, 1], graph.bonds @ [n_atoms, 1])
    same[pairs.first[new] // n_atoms] = False
    return same
