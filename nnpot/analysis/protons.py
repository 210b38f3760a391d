"""The proton probe along a trajectory, within a budget of work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nnpot.analysis.source import Subject
from nnpot.dynamics.adducts import Adduct, bind, relax_hosts, screen, site_classes
from nnpot.dynamics.probes import PROBES
from nnpot.runtime.engine import Engine

PROBE = PROBES["proton"]
MAX_ATOMS = 300
MOST_FRAMES, FEWEST_FRAMES = 8, 3
ATOMS_RELAXED = 3000
"""Over all adducts. Frames give way first, down to `FEWEST_FRAMES`, and then the weakest sites."""
FEWEST_SITES = 12
SAME_MINIMUM = 1e-3
"""eV. Frames that relax to energies this close are probed once."""


@dataclass(frozen=True, eq=False)
class ProtonScan:
    """Binding energies before calibration.

    Attributes
    ----------
    frames
        The frame numbers that were probed.
    sites
        Groups of equivalent atoms.
    binding : [frames, sites], eV
    flags : [sites]
        The commonest flag of each site's adducts; see `nnpot.dynamics.adducts.Adduct`.
    n_screened_out
        Sites that bound too weakly in the rigid screen to be relaxed.
    host_is_stable
        Whether the molecule itself keeps its bonds in vacuum.
    """

    frames: list[int]
    sites: list[tuple[int, ...]]
    binding: np.ndarray
    flags: list[str]
    n_screened_out: int
    host_is_stable: bool


def obstacle(engine: Engine, subject: Subject) -> str | None:
    """Why this subject cannot be probed, if it cannot."""
    n_atoms, highest = len(subject.indices), engine.model.charge_range[1]
    if subject.charge + PROBE.charge > highest:
        return f"the adduct's charge would pass the model's limit of {highest:+d}"
    if n_atoms > MAX_ATOMS:
        return f"{n_atoms:,} atoms are over its limit of {MAX_ATOMS}; select one molecule"
    if not PROBE.sites(subject.graph):
        return "there is no lone pair or π bond"
    return None


def probe_frames(
    engine: Engine,
    subject: Subject,
    kept: dict[int, np.ndarray],
    advance: Callable[[int, int], None],
) -> ProtonScan:
    """Probe evenly spaced frames among `kept`. `advance` is told how many of how many."""
    classes, n_atoms = site_classes(PROBE, subject.graph), len(subject.indices)
    n_frames = np.clip(ATOMS_RELAXED // (len(classes) * n_atoms), FEWEST_FRAMES, MOST_FRAMES)
    n_frames = min(n_frames, len(kept))
    numbers = [list(kept)[int((k + 0.5) * len(kept) / n_frames)] for k in range(n_frames)]
    structures = [subject.atoms(kept[number]) for number in numbers]
    hosts = relax_hosts(engine, structures, [subject.graph] * n_frames)
    energies = np.array([host.energy for host in hosts])
    twin = (np.abs(energies[:, None] - energies) < SAME_MINIMUM).argmax(axis=1)
    screened = {k: screen(engine, PROBE, hosts[k], classes) for k in np.unique(twin)}

    rough = np.mean([[energy for *_, energy in best] for best in screened.values()], axis=0)
    n_sites = max(FEWEST_SITES, ATOMS_RELAXED // (n_frames * n_atoms))
    leading = np.sort(np.argsort(-rough)[:n_sites])
    found: dict[int, list[Adduct]] = {}
    for k, best in screened.items():
        advance(len(found), len(screened))
        found[k] = bind(engine, PROBE, [(hosts[k], *best[site][:2]) for site in leading])
    adducts = [found[k] for k in twin]
    columns = zip(*adducts, strict=True)
    return ProtonScan(
        frames=numbers,
        sites=[classes[site] for site in leading],
        binding=np.array([[adduct.binding for adduct in row] for row in adducts]),
        flags=[Counter(a.flag for a in column).most_common(1)[0][0] for column in columns],
        n_screened_out=len(classes) - len(leading),
        host_is_stable=not any(host.flag in ("held", "rearranged") for host in hosts),
    )
