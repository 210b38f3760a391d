"""Passing one output of the network back to the atoms, and to the pairs between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nnpot.errors import InputError
from nnpot.models.base import EnergyNetwork, Outputs
from nnpot.models.inputs import N_INPUTS, Inputs
from nnpot.models.propagation import (
    BASELINES,
    DEFAULT_RULE,
    RULES,
    Deconvolution,
    Masked,
    Sensitivity,
    Zero,
)
from nnpot.models.readout import RingReadout, ring_members
from nnpot.models.rules import Plain
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_batch
from nnpot.runtime.engine import Engine
from nnpot.runtime.forces import call_with

ATOMS_PER_PASS = 500


class Propagated(NamedTuple):
    """What one pass forward and back gives for a batch, all per atom.

    Attributes
    ----------
    parts : [atoms, 3], eV
        The relevance of each atom's element and of its share of the charge, and its pair terms.
    """

    energies: np.ndarray
    parts: np.ndarray
    charges: np.ndarray
    features: np.ndarray
    last: np.ndarray


def check_rule(rule: str, *, baselines: bool = True) -> str:
    """The rule's name, however it was typed."""
    names, name = [*RULES, *(BASELINES if baselines else ())], str(rule).strip().lower()
    if name not in names:
        raise InputError(f"There is no rule {rule!r} here. Choose from {', '.join(names)}.")
    return name


def energy_relevance(
    network: EnergyNetwork, *tensors: Tensor, rule: str = DEFAULT_RULE
) -> list[Tensor]:
    """The fields of `Propagated`, from the flattened inputs and then the weights."""
    with torch.enable_grad():
        inputs, weights = Inputs.unflatten(tensors), tensors[N_INPUTS:]
        outputs = call_with(network, weights, inputs, RULES[rule]())
        parts = torch.stack(
            [*_times_input(outputs.learned.sum(), outputs), outputs.analytic], dim=1
        )
    energies = outputs.learned + outputs.analytic
    return [x.detach() for x in (energies, parts, outputs.charges, outputs.features, outputs.last)]


@torch.inference_mode(False)
def propagate(engine: Engine, batch: Batch, rule: str = DEFAULT_RULE) -> Propagated:
    """The relevance of every structure's energy. The default rule is compiled, as forces are."""
    check_batch(engine.model, batch)
    with engine.threads(len(batch.numbers)):
        tensors = engine.inputs(batch).flatten()
        if rule == DEFAULT_RULE:
            columns = engine.function(energy_relevance)(tensors)
        else:
            columns = energy_relevance(engine.network, *tensors, *engine.weights, rule=rule)
    found = Propagated(*(column.cpu().numpy() for column in columns))
    return found if engine.model.has_charges else found._replace(charges=np.nan * found.charges)


@dataclass(frozen=True, eq=False)
class Output:
    """One structure's energy, or with `ring` and a `readout`, that ring's score.

    With `charge_is_free` it leaves out the fixed energy of each unit of charge, which is large and
    would mark every atom that a charge moves to.
    """

    engine: Engine
    batch: Batch
    ring: Sequence[int] | None = None
    readout: RingReadout | None = None
    charge_is_free: bool = False

    @torch.inference_mode(False)
    def by_atom(self, method: str) -> tuple[float, np.ndarray]:
        """The value, and its parts [atoms, 3] as in `Propagated`, by a rule or a baseline."""
        kinds = {**RULES, "deconvolution": Deconvolution}
        rules = kinds.get(method, Sensitivity)()
        with self.engine.threads(len(self.batch.numbers)), torch.enable_grad():
            outputs, learned, analytic = self._run(self.batch, rules)
            if method in RULES:
                by_element, by_charge = _times_input(learned.sum(), outputs)
            elif method == "occlusion":
                by_charge, alone = 0 * analytic, np.eye(len(analytic))
                by_element = learned - learned.new_tensor(self.masked(1 - alone))
            else:
                (slope,) = torch.autograd.grad(learned.sum(), outputs.sources[0])
                by_element, by_charge = slope.norm(dim=1), 0 * analytic
        # A sensitivity has no sign and no unit, so the pair terms cannot be added to it.
        additive = method not in ("sensitivity", "deconvolution")
        parts = torch.stack([by_element, by_charge, additive * analytic], dim=1)
        return (learned + analytic.sum()).item(), parts.detach().cpu().double().numpy()

    @torch.inference_mode(False)
    def by_pair(self, rule: str) -> tuple[np.ndarray, np.ndarray]:
        """Pairs [n, 2], some repeated, and their relevance. An atom's own is listed as (i, i)."""
        rules: Zero = RULES[rule](by_pair=True)
        with self.engine.threads(len(self.batch.numbers)), torch.enable_grad():
            outputs, learned, analytic = self._run(self.batch, rules)
            own = sum(_times_input(learned.sum(), outputs), analytic)
            rows = torch.arange(len(own), device=own.device)
            pairs, values = [], []
            for index, (factor, table, axis) in enumerate(rules.edges):
                # The first two carry messages. A pair term's charges keep none of its relevance.
                output = learned.sum() if index < 2 else analytic.sum()
                (slope,) = torch.autograd.grad(output, factor, retain_graph=True, allow_unused=True)
                if slope is not None:
                    slots = (
                        (slope * factor).movedim(axis, 1).reshape(*table.neighbour.shape, -1).sum(2)
                    )
                    own = own - (index >= 2) * slots.sum(1)
                    pairs.append(
                        torch.stack(torch.broadcast_tensors(rows[:, None], table.neighbour), 2)
                    )
                    values.append(slots.ravel())
        listed = torch.cat([*(p.reshape(-1, 2) for p in pairs), rows[:, None].expand(-1, 2)])
        return listed.cpu().numpy(), torch.cat([*values, own]).detach().cpu().double().numpy()

    @torch.no_grad()
    def masked(self, kept: np.ndarray) -> np.ndarray:
        """[cases] The network's part, with the embeddings multiplied by `kept` [cases, atoms]."""
        values, per_pass = [], max(1, ATOMS_PER_PASS // kept.shape[1])
        for rows in np.split(kept, range(per_pass, len(kept), per_pass)):
            copies = self.batch.select(np.zeros(len(rows), dtype=int))
            mask = torch.tensor(rows.ravel(), dtype=self.engine.dtype, device=self.engine.device)
            values.append(self._run(copies, Masked(mask))[1].cpu().numpy())
        return np.concatenate(values)

    def _run(self, copies: Batch, rules: Plain) -> tuple[Outputs, Tensor, Tensor]:
        """The outputs, the network's part [copies] of the value, and the pair terms' [atoms]."""
        engine = self.engine
        outputs = call_with(engine.network, engine.weights, engine.inputs(copies), rules)
        if self.ring is None or self.readout is None:
            fixed = self.charge_is_free * engine.model.network.energy_per_charge.item()
            learned = outputs.learned - fixed * outputs.sources[1]
            return outputs, learned.view(len(copies), -1).sum(1), outputs.analytic
        features = outputs.features.unflatten(0, (len(copies), -1))
        weights = {name: w.detach().to(features) for name, w in self.readout.named_parameters()}
        arguments = (features, ring_members([self.ring]).to(features.device), rules)
        score = torch.func.functional_call(self.readout, weights, arguments)
        return outputs, score[:, 0], 0 * outputs.analytic


def _times_input(value: Tensor, outputs: Outputs) -> tuple[Tensor, Tensor]:
    elements, held = outputs.sources
    by_element, by_charge = torch.autograd.grad(value, (elements, held), retain_graph=True)
    return (elements * by_element).sum(1), held * by_charge
