"""The `atom` probe: an atom that receives messages and sends none.

Its energy is the local chemical potential of Schütt et al., Nat. Commun. 8, 13890 (2017).
"""

from __future__ import annotations

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch.nn.functional import pad

from nnpot.models.inputs import Inputs, Table
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import CLOSEST
from nnpot.runtime.engine import Engine
from nnpot.runtime.forces import call_with

POINTS_PER_PASS = 1000
NOWHERE = 100.0
"""Å. The offset of a padding slot."""


def ghost_energies(engine: Engine, host: Batch, number: int, points: np.ndarray) -> np.ndarray:
    """[points] eV of a probe atom near one molecule, less its energy far away; inf in a nucleus."""
    energies, inputs = np.zeros(len(points)), engine.inputs(host)
    for start in range(0, len(points), POINTS_PER_PASS):
        block = slice(start, start + POINTS_PER_PASS)
        distances = cdist(points[block], host.positions)
        nearest = distances.min(axis=1)
        energies[block][nearest <= CLOSEST] = np.inf
        felt = (nearest > CLOSEST) & (nearest < engine.network.shape.cutoff)
        if felt.any():
            energies[block][felt] = _energies(
                engine, inputs, number, points[block][felt], distances[felt]
            )
    return energies


@torch.no_grad()
def _energies(
    engine: Engine, host: Inputs, number: int, points: np.ndarray, distances: np.ndarray
) -> np.ndarray:
    """The ghosts list the molecule's atoms as neighbours, and no atom lists a ghost."""
    shape, n_atoms = engine.network.shape, len(host.species)
    # One more ghost, with no neighbours, sets the zero.
    points, distances = np.r_[points, points[:1]], np.r_[distances, np.full((1, n_atoms), np.inf)]
    nearest = np.argsort(distances, axis=1)[:, : (distances < shape.cutoff).sum(axis=1).max()]
    unfelt = np.take_along_axis(distances, nearest, axis=1) >= shape.cutoff

    def extended(table: Table, neighbour: np.ndarray, absent: np.ndarray) -> Table:
        rows = table.neighbour.new_tensor(neighbour)
        offsets = table.offsets.new_tensor(NOWHERE * absent).expand(3, -1, -1)
        width = max(rows.shape[1], table.neighbour.shape[1])
        listed = [pad(part, (0, width - part.shape[1])) for part in (table.neighbour, rows)]
        shifts = [
            pad(part, (0, width - part.shape[2]), value=NOWHERE)
            for part in (table.offsets, offsets)
        ]
        return Table(torch.cat(listed), torch.cat(listed), torch.cat(shifts, dim=1))

    ones = host.species.new_ones(len(points))
    inputs = Inputs(
        positions=torch.cat([host.positions, host.positions.new_tensor(points)]),
        species=torch.cat([host.species, shape.elements.index(number) * ones]),
        owner=torch.cat([host.owner, ones]),
        charge=pad(host.charge, (0, 1)),
        near=extended(host.near, nearest, unfelt),
        far=extended(host.far, nearest[:, :0], unfelt[:, :0]),
    )
    with engine.threads(len(points)):
        outputs = call_with(engine.network, engine.weights, inputs)
    energies = (outputs.learned + outputs.analytic)[n_atoms:].double().cpu().numpy()
    return energies[:-1] - energies[-1]
