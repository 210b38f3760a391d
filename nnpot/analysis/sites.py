"""Each probe's scores along a trajectory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
from ase.data import atomic_numbers

from nnpot.analysis.exposure import Exposure
from nnpot.analysis.protons import Protonator, Site
from nnpot.analysis.rigid import RigidScan
from nnpot.analysis.scan import Scan
from nnpot.analysis.statistics import Series, evenly
from nnpot.analysis.targets import Target, adduct_target
from nnpot.dynamics.adducts import site_classes
from nnpot.dynamics.point_charge import charge_sites
from nnpot.dynamics.probes import PROBES, Probe, atom_probe
from nnpot.errors import InputError
from nnpot.external.corrected import Corrected
from nnpot.external.lookup import AnyEngine
from nnpot.progress import Progress
from nnpot.reading.subject import Snapshot, Subject
from nnpot.runtime.engine import Engine
from nnpot.units import KCAL_PER_MOL_PER_EV
from nnpot.workers.sharing import Workers

MAX_ATOMS = 300
"""For the probes that cost a force call for each pose."""
SCREENED_FRAMES = 20
LACKING = {
    "proton": "lone pair on N, O, S or P, and no π bond",
    "electrophile": "aromatic CH",
    "donor": "lone pair on N, O, S or P",
    "acceptor": "hydrogen on N, O or S",
    "charge": "lone pair on N, O, S or P, and no conjugated ring",
    "atom": "lone pair on N, O, S or P, and no π bond",
}


def probe_names(probes: Sequence[str] | None) -> list[str]:
    """The checked names, each once. The default is all but ``atom``."""
    names = list(PROBES) if probes is None else [probes] if isinstance(probes, str) else probes
    checked = []
    for name in names:
        kind, colon, symbol = str(name).strip().lower().partition(":")
        if kind not in LACKING or (
            colon and (kind != "atom" or not atomic_numbers.get(symbol.title()))
        ):
            raise InputError(
                f"There is no probe {name!r}. Choose from {', '.join(LACKING)}. For another "
                "element than hydrogen, write atom:O."
            )
        checked.append(kind + colon + symbol.title())
    return list(dict.fromkeys(checked))


def ghost_number(name: str) -> int | None:
    """The element of an ``atom`` probe, or None for the others."""
    return atomic_numbers[name.partition(":")[2] or "H"] if name.startswith("atom") else None


class Prober:
    """Runs probes on a scanned subject, and says in `notes` what it did and skipped.

    Attributes
    ----------
    best
        By the name of its column, the binding energy of each probe's best site in one frame.
    """

    def __init__(
        self,
        engine: AnyEngine,
        subject: Subject,
        scanned: Scan,
        progress: Progress,
        workers: Workers,
    ) -> None:
        self._engine, self._subject, self._scanned = engine, subject, scanned
        self._progress, self._workers = progress, workers
        self._calibrations = {} if engine.model is None else engine.model.calibrations
        self.frames: list[Snapshot] = evenly(scanned.kept, SCREENED_FRAMES)
        self._positions = np.array([frame.positions for frame in self.frames])
        self.notes: list[str] = []
        self.best: dict[str, Target] = {}

    def series(self, name: str) -> Series | None:
        """The probe's scores in kcal/mol, or None if it cannot run here."""
        number, subject = ghost_number(name), self._subject
        probe = PROBES[name] if number is None else atom_probe(number)
        if name == "charge" and charge_sites(subject.graph, subject.n_own):
            return self._charge()
        sites = site_classes(probe, subject.graph, subject.n_own)
        if obstacle := self._obstacle(probe, sites, number):
            self.notes.append(f"The {name} probe was skipped: {obstacle}.")
            return None
        if len(self._scanned.frame) > 1:
            self._say(f"Sites were screened on frames {_listed(self.frames)}.")
        return self._relaxed(probe, sites) if probe.charge else self._rigid(name, probe, sites)

    @cached_property
    def _exposure(self) -> Exposure:
        return Exposure(self._subject, self.frames)

    @cached_property
    def _protonator(self) -> Protonator:
        sites = site_classes(PROBES["proton"], self._subject.graph, self._subject.n_own)
        return Protonator(self._engine, self._subject, self.frames, len(sites), self._workers)

    def _obstacle(self, probe: Probe, sites: list[Site], ghost: int | None) -> str | None:
        network = self._engine.correction if isinstance(self._engine, Corrected) else self._engine
        model, n_atoms = network.model, len(self._subject.indices)
        if not sites:
            return f"there is no {LACKING[probe.name]}"
        if n_atoms > MAX_ATOMS:
            return f"{n_atoms:,} atoms are over its limit of {MAX_ATOMS}; select one molecule"
        if model is None:
            return None
        if self._subject.charge + probe.charge > model.charge_range[1]:
            return f"the adduct's charge would pass the model's limit of {model.charge_range[1]:+d}"
        alone = [0] if probe.numbers and not probe.charge else []
        if {*probe.numbers, ghost or model.elements[0]} - {*model.elements} or not all(
            model.charge_range[0] <= charge <= model.charge_range[1] for charge in alone
        ):
            return "the model was not trained on what the probe is made of"
        return None

    def _charge(self) -> Series:
        sites = charge_sites(self._subject.graph, self._subject.n_own)
        entries = [self._entry(site.atoms, is_face=site.is_face) for site in sites]
        return self._series("charge", entries, self._scanned.charge_sites, self._scanned.frame)

    def _rigid(self, name: str, probe: Probe, sites: list[Site]) -> Series:
        engine, subject, ghost = self._engine, self._subject, ghost_number(name)
        self._progress(f"Probe: {name}", 0, 1)
        scan = RigidScan(
            engine, subject, self._positions, self._exposure, probe, sites, ghost, self._workers
        )
        values = raw = scan.binding()
        if (calibration := self._calibrations.get(name)) and calibration.weights:
            values = scan.basicity(calibration.weights)
            if subject.charge:
                self._say(f"The {name} probe is calibrated without ions: trust only its order.")
        if ghost is None and isinstance(engine, Engine):
            site = sites[np.nanmean(values, axis=0).argmax()]
            self.best[f"{name} {subject.label(site)['atoms']}"] = scan.target(engine, site)
        numbers = np.array([frame.number for frame in self.frames])
        return self._series(name, [self._entry(site) for site in sites], values, numbers, raw)

    def _relaxed(self, probe: Probe, sites: list[Site]) -> Series:
        protonator, name = self._protonator, probe.name
        found = protonator.probe(sites, partial(self._progress, f"Probe: {name}"))
        if len(self._scanned.frame) > 1:
            self._say(f"Protonated forms were relaxed from frames {_listed(protonator.relaxed)}.")
        if any(host.flag in ("held", "rearranged") for host in found.hosts):
            self._say(
                "This form of the molecule is not stable in vacuum, as is usual for zwitterions. "
                "The proton affinities are for it with its bonds held, so trust only their order."
            )
        if n_weak := len(sites) - len(found.sites):
            self.notes.append(f"{n_weak} {name} sites were too weak in a rigid screen to list.")
        entries = [
            self._entry(site, Counter(adduct.flag for adduct in column).most_common(1)[0][0])
            for site, column in zip(found.sites, zip(*found.adducts, strict=True), strict=True)
        ]
        values = raw = np.array([[adduct.binding for adduct in row] for row in found.adducts])
        if isinstance(self._engine, Engine):
            if name == "electrophile" and self._engine.model.has_charges:
                values = raw + protonator.solvent_preference(found)
            host, adduct = found.hosts[0].atoms, found.adducts[0][top := values.mean(0).argmax()]
            target = adduct_target(self._engine, probe, host, adduct.atoms, adduct.site)
            self.best[f"{name} {entries[top]['atoms']}"] = target
        numbers = np.array([frame.number for frame in protonator.relaxed])
        return self._series(name, entries, values, numbers, raw)

    def _entry(self, atoms: Site, flag: str = "", *, is_face: bool = False) -> dict[str, object]:
        return {
            **self._subject.label(atoms),
            "kind": "ring face" if is_face else "atom",
            "flag": flag,
            **self._exposure.columns(atoms, is_face=is_face),
        }

    def _series(
        self,
        name: str,
        entries: list[dict[str, object]],
        values: np.ndarray,
        frames: np.ndarray,
        raw: np.ndarray | None = None,
    ) -> Series:
        # The electrophile is a proton, on fewer sites.
        calibration = self._calibrations.get("proton" if name == "electrophile" else name)
        if calibration is None:
            self.notes.append(f"This model's {name} probe is not calibrated: trust only its order.")
        means = KCAL_PER_MOL_PER_EV * np.nanmean(values if raw is None else raw, axis=0)
        entries = [{**entry, "binding": mean} for entry, mean in zip(entries, means, strict=True)]
        return Series(name, entries, KCAL_PER_MOL_PER_EV * values, frames, calibration)

    def _say(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def _listed(frames: Sequence[Snapshot]) -> str:
    return ", ".join(str(frame.number) for frame in frames)
