"""From the binding of HF at a site to its hydrogen-bond basicity in solution.

HF alone overrates amines and the dispersion of large molecules. So the estimate is linear in that
energy, in the force that pushes HF back and in the point charge's energy, with an offset for each
kind of atom.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from ase.data import chemical_symbols

from nnpot.chemistry.graph import Graph
from nnpot.dynamics.point_charge import ChargeSite, charge_binding
from nnpot.dynamics.probes import PROBES
from nnpot.external.lookup import AnyEngine
from nnpot.runtime.batch import Batch
from nnpot.units import BOLTZMANN

PROBE = PROBES["donor"]
STRONGEST_PUSH = 1.0
"""eV/Å. A clash counts for no more."""
PER_LOG_UNIT = np.log(10) * BOLTZMANN * 298.15
"""eV of free energy for one unit of pKBHX."""


def basicity_terms(
    engine: AnyEngine,
    graph: Graph,
    hosts: Batch,
    charges: np.ndarray,
    atom: int,
    binding: np.ndarray,
    poses: np.ndarray,
) -> dict[str, np.ndarray]:
    """[frames] each, by name. HF binds the `hosts` by `binding` eV at `poses` [frames, 2, 3].

    `charges` [frames, atoms] are the hosts' own.
    """
    frames, numbers = (
        hosts.positions.reshape(len(hosts), -1, 3),
        np.r_[graph.numbers, PROBE.numbers],
    )
    bound, push = binding > 0, np.full(len(hosts), STRONGEST_PUSH)
    if bound.any():
        joined = np.concatenate([frames, poses], axis=1)[bound]
        forces = engine(Batch.of_frames(numbers, joined, int(hosts.charge[0]))).forces
        axes = (poses[bound, 1] - poses[bound, 0]) / PROBE.positions[1][2]
        push[bound] = np.vecdot(forces.reshape(joined.shape)[:, -2], axes).clip(max=STRONGEST_PUSH)
    kind = f"{chemical_symbols[graph.numbers[atom]]}{graph.degrees[atom]}"
    if graph.degrees[atom] == 1 and graph.numbers[atom] == 8:
        kind += f" on {chemical_symbols[graph.numbers[graph.neighbours[atom][0]]]}"
    return {
        "HF": binding.clip(min=0),
        "push": push,
        "point charge": charge_binding(graph, ChargeSite((atom,), False), frames, charges),
        "any atom": np.ones(len(frames)),
        kind: np.ones(len(frames)),
    }


def basicity(terms: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    """[frames] eV, the free energy of binding 4-fluorophenol, negated."""
    return np.sum([weights.get(name, 0.0) * values for name, values in terms.items()], axis=0)
