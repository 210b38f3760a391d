"""Layer-wise relevance propagation: which atoms made the model give this energy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from ase import Atoms

from nnpot.models.model import Model
from nnpot.models.rules import Relevance
from nnpot.models.storage import ModelLike
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_batch
from nnpot.runtime.engine import Engine
from nnpot.runtime.forces import call_with, weights_of


@dataclass(frozen=True, eq=False)
class Explanation:
    """An energy, shared out over the atoms: ``atoms.sum() + remainder == energy``, in eV.

    Attributes
    ----------
    energy
        The calculator's energy less the element references.
    atoms : [atoms]
        The sum of the next three.
    elements : [atoms]
        The network's relevance that reaches each atom's identity.
    total_charge : [atoms]
        The relevance that reaches the total charge, at the atoms that hold it.
    pair_terms : [atoms]
        Half of each core, Coulomb and dispersion energy that the atom takes part in.
    remainder
        Rounding error.
    """

    energy: float
    atoms: np.ndarray
    elements: np.ndarray
    total_charge: np.ndarray
    pair_terms: np.ndarray
    remainder: float


@dataclass(frozen=True, eq=False)
class Explained:
    """What one pass forward and back gives for a batch, all per atom.

    Attributes
    ----------
    parts : [atoms, 3], eV
        The three parts of `Explanation.atoms`.
    """

    energies: np.ndarray
    parts: np.ndarray
    charges: np.ndarray
    features: np.ndarray
    last: np.ndarray


def explain(
    atoms: Atoms, *, model: ModelLike = None, device: str | torch.device = "auto"
) -> Explanation:
    """Explain the energy of a structure, whose total charge is ``atoms.info["charge"]``.

    Without `model` it is that of the attached nnpot calculator, or else the bundled one.
    """
    # In float32 the rounding of thousands of atoms would add up to a visible remainder.
    engine = Engine(model or attached_model(atoms), device=device, dtype="float64", compile="never")
    result = propagate(engine, Batch.from_atoms([atoms]))
    energy, relevance = float(result.energies.sum()), result.parts.sum(axis=1)
    elements, total_charge, pair_terms = result.parts.T
    remainder = energy - float(relevance.sum())
    return Explanation(energy, relevance, elements, total_charge, pair_terms, remainder)


def attached_model(source: object) -> Model | None:
    """The model of the nnpot calculator on some atoms, or on the first of a list of them."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    engine = getattr(getattr(first, "calc", None), "engine", None)
    return engine.model if isinstance(engine, Engine) else None


@torch.inference_mode(False)
def propagate(engine: Engine, batch: Batch) -> Explained:
    """The LRP-0 rule, as gradient times input with the gates and the geometry held constant."""
    check_batch(engine.model, batch)
    with engine.threads(len(batch.numbers)), torch.enable_grad():
        inputs = engine.inputs(batch)
        inputs.charge.requires_grad_()
        weights = [
            weight.detach().requires_grad_(name == "embedding")
            for name, weight in zip(weights_of(engine.network), engine.weights, strict=True)
        ]
        outputs = call_with(engine.network, weights, inputs, Relevance())
        elements, held = outputs.sources
        by_element, by_charge = torch.autograd.grad(outputs.learned.sum(), (elements, held))
        parts = [(elements * by_element).sum(1), held * by_charge, outputs.analytic]
        columns = (
            (outputs.learned + outputs.analytic).double(),
            torch.stack(parts, dim=1).double(),
            *(outputs.charges.double(), outputs.features, outputs.last),
        )
        return Explained(*(column.detach().cpu().numpy() for column in columns))
