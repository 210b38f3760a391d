"""A probe that is placed on frames as they are, with nothing relaxed."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from nnpot.analysis.exposure import Exposure
from nnpot.analysis.protons import Site
from nnpot.analysis.targets import Target, adduct_target
from nnpot.dynamics.adducts import all_poses, shared_binding
from nnpot.dynamics.basicity import basicity, basicity_terms
from nnpot.dynamics.ghost import ghost_energies
from nnpot.dynamics.probes import Probe
from nnpot.external.lookup import AnyEngine
from nnpot.reading.subject import Subject
from nnpot.runtime.engine import Engine
from nnpot.workers.sharing import Workers


class RigidScan:
    """Every pose of a probe at the sites, in `frames` [frames, atoms, 3].

    Parameters
    ----------
    ghost
        The element of the `atom` probe, if it is that one.
    """

    def __init__(
        self,
        engine: AnyEngine,
        subject: Subject,
        frames: np.ndarray,
        exposure: Exposure,
        probe: Probe,
        sites: list[Site],
        ghost: int | None,
        workers: Workers,
    ) -> None:
        self._engine, self._subject, self._frames = engine, subject, frames
        self._probe, self._sites = probe, sites
        atoms = [atom for site in sites for atom in site]
        self._owners, self._poses = all_poses(probe, subject.graph, frames, atoms)
        if ghost is None or not isinstance(engine, Engine):
            self._binding = shared_binding(
                engine, probe, subject.batch(frames), self._poses, workers
            )
        else:
            rows = zip(frames[:, None], self._poses[:, :, 0], strict=True)
            self._binding = -np.array(
                [ghost_energies(engine, subject.batch(f), ghost, p) for f, p in rows]
            )
        self._best = {atom: self._at((atom,)).max(axis=1) for atom in atoms}
        # Where the molecule blocks its own site, a rigid probe measures only the clash.
        self._open = {a: exposure.is_open_alone(a) & np.isfinite(self._best[a]) for a in atoms}
        for site in sites:
            if not any(self._open[atom].any() for atom in site):
                for atom in site:
                    self._best[atom], self._open[atom][:] = self._best[atom].clip(min=0), True

    def binding(self) -> np.ndarray:
        """[frames, sites] eV of the best pose; NaN where the site is blocked."""
        return self._merged(self._best)

    def basicity(self, weights: Mapping[str, float]) -> np.ndarray:
        """The same for the estimate of `nnpot.dynamics.basicity`."""
        graph, hosts, scores = self._subject.graph, self._subject.batch(self._frames), {}
        charges = self._engine(hosts).charges.reshape(len(hosts), -1)
        for atom, binding in self._best.items():
            poses = self._poses[np.arange(len(hosts)), self._at((atom,)).argmax(axis=1)]
            scores[atom] = basicity(
                basicity_terms(self._engine, graph, hosts, charges, atom, binding, poses), weights
            )
        return self._merged(scores)

    def target(self, engine: Engine, site: Site) -> Target:
        """The site's strongest binding in any frame, to be explained."""
        frame, pose = np.unravel_index(self._at(site).argmax(), self._binding.shape)
        host = self._subject.atoms(self._frames[frame])
        adduct = self._probe.attach(host, self._poses[frame, pose])
        return adduct_target(engine, self._probe, host, adduct, self._owners[pose])

    def _at(self, atoms: Site) -> np.ndarray:
        return np.where(np.isin(self._owners, atoms), self._binding, -np.inf)

    def _merged(self, scores: Mapping[int, np.ndarray]) -> np.ndarray:
        table = pd.DataFrame({a: np.where(self._open[a], own, np.nan) for a, own in scores.items()})
        return np.array([table[list(site)].mean(axis=1) for site in self._sites]).T
