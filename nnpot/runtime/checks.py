"""Refusing structures that a model cannot describe, before they give a plausible wrong number."""

from __future__ import annotations

import numpy as np
from ase.data import chemical_symbols

from nnpot.chemistry.pairs import Pairs
from nnpot.errors import InputError
from nnpot.models.model import Model
from nnpot.runtime.batch import Batch

MAX_ATOMS = 50_000
CLOSEST = 0.2
"""Å. Nearer atoms are taken for a mistake in the input."""


def check_elements(
    model: Model | None, numbers: np.ndarray, indices: np.ndarray | None = None
) -> None:
    """`indices` are the atoms' numbers in the user's input, if that holds other atoms too."""
    if model is None:
        return
    unknown = np.flatnonzero(~np.isin(numbers, model.elements))
    if len(unknown):
        first = unknown[0]
        raise InputError(
            f"Atom {first if indices is None else indices[first]} is "
            f"{chemical_symbols[numbers[first]]}, which this model was not trained on. It knows "
            f"{' '.join(model.symbols)}. Leave that atom out, or use a model that covers it."
        )


def check_composition(model: Model | None, numbers: np.ndarray, charge: int) -> None:
    """Check one structure's size and electron count, and that any model covers it."""
    if len(numbers) > MAX_ATOMS:
        raise InputError(
            f"The structure has {len(numbers):,} atoms, and the limit is {MAX_ATOMS:,}. "
            "Put only a part of it on the neural potential."
        )
    check_elements(model, numbers)
    lowest, highest = (charge, charge) if model is None else model.charge_range
    if not lowest <= charge <= highest:
        raise InputError(
            f"The total charge is {charge:+d}, and this model was trained on {lowest:+d} to "
            f"{highest:+d}. Choose another protonation state, or include counter-ions."
        )
    if model is not None and len(numbers) > (model.network.shape.largest or MAX_ATOMS):
        raise InputError(
            f"The structure has {len(numbers)} atoms, and this model's Coulomb matrix has room "
            f"for {model.network.shape.largest}. Use a model that was trained on one as large."
        )
    electrons = int(numbers.sum()) - charge
    if (electrons % 2 and (model is None or model.closed_shells)) or electrons <= 0:
        raise InputError(
            f"With a total charge of {charge:+d} the structure has {electrons} electrons, and "
            "nnpot knows only closed shells, with an even number above zero. Check the "
            "charge, and look for a missing hydrogen."
        )


def check_surface(model: Model) -> None:
    """Refuse a model whose network alone is no energy surface that atoms can move on."""
    if not model.network.shape.is_smooth:
        raise InputError(
            "A Coulomb-matrix model is not smooth: its energy jumps where two rows of the sorted "
            "matrix change places. So it has no forces, and serves only for energies and explain. "
            "For dynamics and analysis, train one of the families nnpot, schnet or dtnn."
        )
    if model.baseline:
        raise InputError(
            f"This needs a whole network, and the model's only corrects {model.baseline}. "
            "Use a model that was trained without a baseline."
        )


def uncovered(model: Model, batch: Batch) -> np.ndarray:
    """[structures] Which `check_batch` would refuse."""
    lowest, highest = model.charge_range
    electrons = batch.total(batch.numbers) - batch.charge
    refused = (batch.charge < lowest) | (batch.charge > highest) | (electrons <= 0)
    refused |= batch.sizes > (model.network.shape.largest or MAX_ATOMS)
    refused |= (electrons % 2 == 1) & model.closed_shells
    refused |= batch.pbc.any(axis=1) & (not model.network.shape.is_smooth)
    refused[batch.owner[~np.isin(batch.numbers, model.elements)]] = True
    return refused


def check_batch(model: Model, batch: Batch) -> None:
    """`check_composition` for every structure, at the cost of a few array operations."""
    for index in np.flatnonzero(uncovered(model, batch)):
        check_composition(model, batch.split(batch.numbers)[index], int(batch.charge[index]))
        raise InputError("A Coulomb matrix describes no periodic cell. Turn periodicity off.")


def check_contacts(batch: Batch, pairs: Pairs, indices: np.ndarray | None = None) -> None:
    """Refuse overlapping atoms. `indices` are as in `check_elements`."""
    if len(pairs.distances) and pairs.distances.min() < CLOSEST:
        closest = pairs.distances.argmin()
        atoms = sorted([pairs.first[closest], pairs.second[closest]])
        names = atoms - batch.starts[batch.owner[atoms]] if indices is None else indices[atoms]
        symbols = (chemical_symbols[number] for number in batch.numbers[atoms])
        first, second = (f"{name} ({symbol})" for name, symbol in zip(names, symbols, strict=True))
        raise InputError(
            f"Atoms {first} and {second} overlap: they are {pairs.distances[closest]:.2f} Å "
            "apart. Remove the duplicate, or check the units of the coordinates."
        )
