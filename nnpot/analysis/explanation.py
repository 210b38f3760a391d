"""`explain`: which atoms made the model give an energy, a ring score or a binding energy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import mdtraj
import numpy as np
import pandas as pd
import torch
from ase import Atoms

from nnpot.analysis.relevance import check_rule
from nnpot.analysis.targets import (
    Target,
    energy_target,
    interaction_target,
    ring_target,
    site_target,
)
from nnpot.chemistry.graph import Graph
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.models.propagation import DEFAULT_RULE, RULES
from nnpot.models.storage import ModelLike
from nnpot.runtime.engine import Engine

FLIPPING_STEPS = 10


@dataclass(frozen=True, eq=False)
class Explanation:
    """A value, shared out over the atoms: ``atoms.sum() + constant + remainder == value``.

    Attributes
    ----------
    energy
        The value. By default that is the calculator's energy less the element references, in eV.
    atoms : [atoms]
        The sum of the next three.
    elements : [atoms]
        The network's relevance that reaches each atom's identity.
    total_charge : [atoms]
        The relevance that reaches the total charge, at the atoms that hold it.
    pair_terms : [atoms]
        Half of each core, Coulomb and dispersion energy that the atom takes part in.
    remainder
        Rounding error, for the rules that conserve relevance.
    constant
        The part of a proton affinity that is the same for every molecule, or the energy of the
        baseline that a model corrects. Otherwise zero.
    """

    energy: float
    atoms: np.ndarray
    elements: np.ndarray
    total_charge: np.ndarray
    pair_terms: np.ndarray
    remainder: float
    constant: float = 0.0
    rule: str = DEFAULT_RULE
    structure: Atoms = field(default=None, repr=False)
    target: Target = field(default=None, repr=False)  # type: ignore[assignment]

    @property
    def value(self) -> float:
        """`energy`, by a name that also suits a ring's score."""
        return self.energy

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The same relevance by ``bond`` and ``contact``, and what stays with one ``atom``."""
        if self.rule not in RULES:
            raise InputError(
                f"The {self.rule} baseline has no pairs. Use one of {', '.join(RULES)}."
            )
        if not self.target.terms[0].output.engine.network.shape.is_smooth:
            raise InputError("A Coulomb-matrix model is explained by atom only. Use .atoms.")
        table, graph = self.target.by_pair(self.rule), Graph.from_atoms(self.structure)
        ends, key = table[["first", "second"]].to_numpy(), [len(self.atoms), 1]
        kind = np.where(np.isin(ends @ key, graph.bonds @ key), "bond", "contact")
        return table.assign(kind=np.where(ends[:, 0] == ends[:, 1], "atom", kind))

    def summed(
        self, groups: Mapping[str, Sequence[int]] | mdtraj.Topology | None = None
    ) -> pd.Series:
        """By named lists of atoms, or by residue; the default is ring systems and chains."""
        parts: Sequence[Iterable[int]]
        if groups is None:
            parts = Graph.from_atoms(self.structure).groups
            names = [
                f"{self.structure[p].get_chemical_formula()}: {' '.join(map(str, p))}"
                for p in parts
            ]
        elif isinstance(groups, mdtraj.Topology):
            parts = [[atom.index for atom in residue.atoms] for residue in groups.residues]
            names = [str(residue) for residue in groups.residues]
        else:
            parts, names = list(groups.values()), list(groups)
        return pd.Series(
            [self.atoms[checked_atoms(part, len(self.atoms))].sum() for part in parts], names
        )

    def flipping(self, *, strength: float = 0.1, seed: int = 0) -> pd.DataFrame:
        """The network's part of the value, as more and more atoms lose some of their embedding.

        The columns take the ``highest`` relevance first, the ``lowest`` first, and the mean of four
        ``random`` orders. A good explanation has ``highest`` below ``random`` below ``lowest``.
        A `strength` of 1 takes the whole embedding, which gives energies far from any in training.
        """
        n_atoms, rng = len(self.atoms), np.random.default_rng(seed)
        counts = np.unique(np.linspace(0, n_atoms, FLIPPING_STEPS + 1).round().astype(int))
        relevance = self.elements
        if self.rule in ("sensitivity", "deconvolution"):
            relevance = relevance * np.sign(self.target.masked(np.ones((1, n_atoms)))[0])
        rank = np.argsort(np.argsort(-relevance))
        ranks = np.array([rank, n_atoms - 1 - rank, *(rng.permutation(n_atoms) for _ in range(4))])
        flipped = (ranks[:, None] < counts[:, None]).reshape(-1, n_atoms)
        highest, lowest, *random = self.target.masked(1 - strength * flipped).reshape(
            len(ranks), -1
        )
        columns = {"highest": highest, "lowest": lowest, "random": np.mean(random, axis=0)}
        return pd.DataFrame(columns, pd.Index(counts, name="flipped"))


def explain(
    atoms: Atoms,
    *,
    ring: Sequence[int] | None = None,
    site: tuple[str, int] | None = None,
    between: tuple[Sequence[int], Sequence[int]] | None = None,
    rule: str = DEFAULT_RULE,
    model: ModelLike = None,
    device: str | torch.device = "auto",
) -> Explanation:
    """Explain the energy of a structure, whose total charge is ``atoms.info["charge"]``.

    Parameters
    ----------
    ring
        Explain instead the aromaticity of the ring of these atoms.
    site
        Or the energy in eV with which a probe binds at an atom, as in ``("proton", 4)``.
    between
        Or the interaction energy in eV of two lists of atoms, each capped where it cuts a bond.
    rule
        ``"0"``, ``"epsilon"``, ``"gamma"`` or ``"z+"``; or one of the baselines ``"sensitivity"``,
        ``"deconvolution"`` and ``"occlusion"``, which do not add up to the value.
    model
        The default is that of the attached nnpot calculator, or else the bundled one.
    """
    if not isinstance(atoms, Atoms):
        raise InputError(
            "explain takes ASE Atoms. For SMILES or a file, use analyze(...).structure."
        )
    for name, pair in {"site": site, "between": between}.items():
        if pair is not None and not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise InputError(f"{name} takes a pair: site=('proton', 4), or between=([0, 1], [2]).")
    if sum(option is not None for option in (ring, site, between)) > 1:
        raise InputError("One call explains one value. Give only one of ring, site and between.")
    # In float32 the rounding of thousands of atoms would add up to a visible remainder.
    model, bare = model or attached_model(atoms), ring is site is between is None
    engine = Engine(model, device=device, dtype="float64", compile="never", bare=bare)
    if ring is not None:
        target = ring_target(engine, atoms, _in_ring_order(atoms, checked_atoms(ring, len(atoms))))
    elif site is not None:
        target = site_target(engine, atoms, site[0], checked_atoms([site[1]], len(atoms))[0])
    elif between is not None:
        first, second = (checked_atoms(part, len(atoms)) for part in between)
        target = interaction_target(engine, atoms, first, second)
    else:
        target = energy_target(engine, atoms)
    rule = check_rule(rule)
    value, parts = target.by_atom(rule)
    remainder = value - target.constant - float(parts.sum())
    elements, total_charge, pair_terms = parts.T
    shares = (parts.sum(axis=1), elements, total_charge, pair_terms)
    return Explanation(value, *shares, remainder, target.constant, rule, atoms.copy(), target)


def attached_model(source: object) -> Model | None:
    """The model of the nnpot calculator on some atoms, or on the first of a list of them."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    engine = getattr(getattr(first, "calc", None), "engine", None)
    return engine.model if isinstance(engine, Engine) else None


def checked_atoms(listed: Iterable[int] | str, n_atoms: int) -> np.ndarray:
    """Atom indices without repeats, from a list, or from text as the result tables hold it."""
    items = listed if isinstance(listed, Iterable) and not isinstance(listed, str) else [listed]
    words = [word for item in items for word in str(item).split()]
    if not words or not all(word.isdecimal() and int(word) < n_atoms for word in words):
        raise InputError(f"{listed} are not atoms here. Give indices from 0 to {n_atoms - 1}.")
    return np.unique(np.array(words, dtype=int))


def _in_ring_order(atoms: Atoms, members: np.ndarray) -> tuple[int, ...]:
    rings = Graph.from_atoms(atoms).rings
    for ring in (ring for ring in rings if sorted(ring) == members.tolist()):
        return ring
    listed = "; ".join(" ".join(map(str, sorted(ring))) for ring in rings[:20]) or "none"
    raise InputError(f"Atoms {members.tolist()} are no ring of 4 to 8. The rings are: {listed}.")
