"""The two probes that add a proton, along a trajectory and within a budget of work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from nnpot.analysis.statistics import evenly
from nnpot.dynamics.adducts import (
    Adduct,
    Host,
    all_poses,
    bind,
    relax_hosts,
    screen,
    shared_binding,
)
from nnpot.dynamics.probes import CARBON, PROBES
from nnpot.dynamics.solvent import solvation
from nnpot.external.lookup import AnyEngine
from nnpot.reading.subject import Snapshot, Subject
from nnpot.runtime.batch import Batch
from nnpot.workers.sharing import Workers

PROBE = PROBES["proton"]
MOST_FRAMES, FEWEST_FRAMES = 8, 3
ATOMS_RELAXED = 3000
"""Over all adducts. Frames give way first, down to `FEWEST_FRAMES`, and then the weakest sites."""
FEWEST_SITES = 12
SAME_MINIMUM = 1e-3
"""eV. Frames that relax to energies this close are probed once."""
CARBON_HEAD_START = 1.0
"""eV. About what a carbon gains over a heteroatom by relaxing, as it turns tetrahedral."""
Site = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Protonated:
    """The leading sites, and their `adducts` [frames][sites] with the relaxed `hosts` [frames]."""

    sites: list[Site]
    hosts: list[Host]
    adducts: list[list[Adduct]]


class Protonator:
    """Screens sites on all of `frames`, and relaxes the leading ones on some. It repeats nothing.

    Attributes
    ----------
    relaxed
        The frames in which adducts are relaxed.
    """

    def __init__(
        self,
        engine: AnyEngine,
        subject: Subject,
        frames: Sequence[Snapshot],
        n_sites: int,
        workers: Workers,
    ) -> None:
        self._engine, self._subject, self._frames = engine, subject, frames
        self._workers = workers
        affordable = ATOMS_RELAXED // len(subject.indices)
        self.relaxed = evenly(
            frames, int(np.clip(affordable // max(n_sites, 1), FEWEST_FRAMES, MOST_FRAMES))
        )
        self._most_sites = max(FEWEST_SITES, affordable // len(self.relaxed))
        self._rough: dict[Site, float] = {}
        self._adducts: dict[tuple[Host, Site], Adduct] = {}

    @cached_property
    def hosts(self) -> list[Host]:
        """The minimum that each of the `relaxed` frames falls into."""
        structures = [self._subject.atoms(frame.positions) for frame in self.relaxed]
        hosts = relax_hosts(self._engine, structures, [self._subject.graph] * len(structures))
        energies = np.array([host.energy for host in hosts])
        return [hosts[k] for k in (np.abs(energies[:, None] - energies) < SAME_MINIMUM).argmax(1)]

    def probe(self, sites: list[Site], advance: Callable[[int, int], None]) -> Protonated:
        """`advance` is told how many frames are done, of how many."""
        if len(sites) > self._most_sites:
            self._screen([site for site in sites if site not in self._rough])
            sites = sorted(sorted(sites, key=self._rough.__getitem__)[-self._most_sites :])
        tasks = [
            (host, new)
            for host in dict.fromkeys(self.hosts)
            if (new := [site for site in sites if (host, site) not in self._adducts])
        ]
        results = self._workers.map(partial(_protonated, self._engine), tasks)
        for done, (host, new) in enumerate(tasks):
            advance(done, len(tasks))
            self._adducts.update(zip([(host, site) for site in new], next(results), strict=True))
        found = [[self._adducts[host, site] for site in sites] for host in self.hosts]
        return Protonated(sites, self.hosts, found)

    def solvent_preference(self, found: Protonated) -> np.ndarray:
        """[frames, sites] eV by which chloroform favours each adduct over a frame's average."""
        structures = [adduct.atoms for row in found.adducts for adduct in row]
        charges = (batch := Batch.from_atoms(structures)).split(self._engine(batch).charges)
        gains = np.reshape([*map(solvation, structures, charges)], (len(found.adducts), -1))
        return gains - gains.mean(axis=1, keepdims=True)

    def _screen(self, sites: list[Site]) -> None:
        if not sites:
            return
        graph, frames = self._subject.graph, np.array([frame.positions for frame in self._frames])
        owners, poses = all_poses(PROBE, graph, frames, [atom for site in sites for atom in site])
        hosts = self._subject.batch(frames)
        binding = shared_binding(self._engine, PROBE, hosts, poses, self._workers)
        for site in sites:
            best = np.median(binding[:, np.isin(owners, site)].max(axis=1))
            self._rough[site] = best + CARBON_HEAD_START * (graph.numbers[site[0]] == CARBON)


def _protonated(engine: AnyEngine, task: tuple[Host, list[Site]]) -> list[Adduct]:
    """The host's relaxed adduct at each site, from its best rigid pose."""
    host, sites = task
    return bind(engine, PROBE, [(host, *row[:2]) for row in screen(engine, PROBE, host, sites)])
