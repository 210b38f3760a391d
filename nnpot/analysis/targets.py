"""The values that can be explained, each as a signed sum of the network's outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from ase import Atoms

from nnpot.analysis.relevance import Output
from nnpot.chemistry.caps import cut_out
from nnpot.chemistry.charge import infer_charge
from nnpot.chemistry.electrons import stated_charge, stated_state
from nnpot.chemistry.graph import Graph
from nnpot.dynamics.adducts import Host, bind, relax_hosts, screen
from nnpot.dynamics.probes import PROBES, Probe
from nnpot.errors import InputError
from nnpot.external.lookup import find_external
from nnpot.models.storage import resolve
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_batch
from nnpot.runtime.engine import Engine
from nnpot.units import KCAL_PER_MOL_PER_EV


class Term(NamedTuple):
    """An output, its sign, and the explained atom that each of its atoms counts for."""

    output: Output
    sign: int
    owners: np.ndarray


@dataclass(frozen=True, eq=False)
class Target:
    """The sum of the terms and the constant."""

    terms: Sequence[Term]
    n_atoms: int
    constant: float = 0.0

    def by_atom(self, method: str) -> tuple[float, np.ndarray]:
        """The value, and its parts [atoms, 3] as in `nnpot.analysis.relevance.Propagated`."""
        value, parts = self.constant, np.zeros((self.n_atoms, 3))
        for output, sign, owners in self.terms:
            own, shares = output.by_atom(method)
            value += sign * own
            np.add.at(parts, owners, sign * shares)
        return value, parts

    def by_pair(self, rule: str) -> pd.DataFrame:
        """``first``, ``second`` and ``relevance``, for each pair that has any."""
        tables = []
        for output, sign, owners in self.terms:
            pairs, values = output.by_pair(rule)
            first, second = np.sort(owners[pairs[values != 0]]).T
            tables.append(
                pd.DataFrame(
                    {"first": first, "second": second, "relevance": sign * values[values != 0]}
                )
            )
        return pd.concat(tables).groupby(["first", "second"], as_index=False).sum()

    def masked(self, kept: np.ndarray) -> np.ndarray:
        """See `Output.masked`."""
        return np.sum([t.sign * t.output.masked(kept[:, t.owners]) for t in self.terms], axis=0)


def energy_target(engine: Engine, atoms: Atoms) -> Target:
    """The energy less the element references."""
    batch, baseline = _batch(engine, atoms), engine.model.baseline
    constant = float(find_external(baseline)(batch).energy[0]) if baseline else 0.0
    return Target([Term(Output(engine, batch), 1, np.arange(len(atoms)))], len(atoms), constant)


def ring_target(engine: Engine, atoms: Atoms, ring: Sequence[int]) -> Target:
    """The score of a ring, whose atoms are in order. A model with no read-out borrows one."""
    if engine.model.ring_readout is None:
        engine = Engine(resolve(None), device=engine.device, dtype=engine.dtype, compile="never")
    output = Output(engine, _batch(engine, atoms), ring, engine.model.ring_readout)
    return Target([Term(output, 1, np.arange(len(atoms)))], len(atoms))


def site_target(engine: Engine, atoms: Atoms, name: str, site: int) -> Target:
    """The binding of a probe at one atom, placed and relaxed as the analysis does it."""
    usable = [key for key, probe in PROBES.items() if probe.numbers]
    if name not in usable:
        raise InputError(
            f"The probe {name!r} cannot be explained. Choose from {', '.join(usable)}."
        )
    probe, graph = PROBES[name], _molecular_graph(engine, atoms)
    if site not in (sites := probe.sites(graph)):
        raise InputError(f"Atom {site} is no site of the {name} probe. Its sites are {sites}.")
    host = (
        relax_hosts(engine, [atoms], [graph])[0] if probe.charge else Host(atoms, graph, np.nan, "")
    )
    ((_, pose, _),) = screen(engine, probe, host, [(site,)])
    adduct = (
        bind(engine, probe, [(host, site, pose)])[0].atoms
        if probe.charge
        else probe.attach(host.atoms, pose)
    )
    return adduct_target(engine, probe, host.atoms, adduct, site)


def adduct_target(engine: Engine, probe: Probe, host: Atoms, adduct: Atoms, site: int) -> Target:
    """The energy released as `adduct` forms. The probe's own atoms count for the site."""
    own, at_site = np.arange(len(host)), np.full(len(probe.numbers), site)
    parts = [(host, 1, own), (adduct, -1, np.r_[own, at_site])]
    constant = 0.0
    if probe.charge:
        model = engine.model
        calibration = model.calibrations.get("proton")
        constant = 0.0 if calibration is None else calibration.shift / KCAL_PER_MOL_PER_EV
        constant -= model.reference_energies(np.array(probe.numbers)).sum()
        constant -= probe.charge * model.network.energy_per_charge.item()
    else:
        parts.append((probe.alone(), 1, at_site))
    return Target(_differences(engine, parts), len(host), constant)


def interaction_target(
    engine: Engine, atoms: Atoms, first: np.ndarray, second: np.ndarray
) -> Target:
    """The interaction energy of two selections. A cap counts for the atom that holds it."""
    graph, structures, owners = _molecular_graph(engine, atoms), [], []
    for piece in (pieces := [cut_out(graph, chosen) for chosen in (first, second)]):
        positions = piece.capped(atoms.positions[piece.indices])
        charge = infer_charge(piece.graph, piece.indices, frames=positions[None])
        structures.append(Atoms(piece.graph.numbers, positions, info={"charge": charge}))
        owners.append(piece.owners)
    if len(shared := np.intersect1d(pieces[0].indices, pieces[1].indices)):
        raise InputError(
            f"The two selections, once capped, both reach atom {shared[0]}. Choose parts that are "
            "separate molecules, or several bonds apart."
        )
    charges = [structure.info["charge"] for structure in structures]
    if sum(piece.n_real for piece in pieces) == len(atoms) and sum(charges) != stated_state(atoms):
        raise InputError(
            f"The two parts have charges of {charges}, unlike the total. Check info['charge']."
        )
    parts = [(joined(*structures), 1, np.concatenate(owners))]
    parts += [(structure, -1, own) for structure, own in zip(structures, owners, strict=True)]
    return Target(_differences(engine, parts), len(atoms))


def joined(first: Atoms, second: Atoms) -> Atoms:
    """The two as one structure, with their charges added."""
    pair = first + second
    pair.info = {"charge": first.info["charge"] + second.info["charge"]}
    return pair


def _differences(engine: Engine, parts: Sequence[tuple[Atoms, int, np.ndarray]]) -> list[Term]:
    return [
        Term(Output(engine, _batch(engine, atoms), charge_is_free=True), sign, owners)
        for atoms, sign, owners in parts
    ]


def _batch(engine: Engine, atoms: Atoms) -> Batch:
    check_batch(engine.model, batch := Batch.from_atoms([atoms]))
    return batch


def _molecular_graph(engine: Engine, atoms: Atoms) -> Graph:
    if _batch(engine, atoms).pbc.any():
        raise InputError(
            "Sites and interactions are explained for molecules, not cells. Use the `structure` of "
            "`nnpot.analyze`, which is whole, and whose atoms are numbered afresh from zero."
        )
    graph = Graph.from_atoms(atoms)
    if stated_charge(atoms) is None and (
        charge := infer_charge(graph, frames=atoms.positions[None])
    ):
        raise InputError(
            f"The bonds imply a total charge of {charge:+d}. State it in info['charge']."
        )
    return graph
