"""Bond orders and formal charges from the bond graph, as a small integer programme.

RDKit's own perception needs the total charge, and enumerates valences, which takes minutes on some
drugs. Here the charge is an outcome, and the runner-up shows how clear that outcome is.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from nnpot.chemistry.graph import Graph

_HALOGEN = ((1, 0, 0.0), (0, -1, 1.0), (2, 1, 3.0), (3, 0, 0.5), (5, 0, 0.5), (7, 0, 0.5))
STATES = {
    1: ((1, 0, 0.0),),
    6: ((4, 0, 0.0), (3, -1, 3.0), (3, 1, 3.0), (2, 0, 2.5)),
    7: ((3, 0, 0.0), (4, 1, 1.0), (2, -1, 1.5)),
    8: ((2, 0, 0.0), (1, -1, 1.0), (3, 1, 1.5)),
    9: _HALOGEN[:2],
    15: ((3, 0, 0.0), (5, 0, 0.3), (4, 1, 1.0), (2, -1, 2.0), (6, -1, 1.0)),
    16: ((2, 0, 0.0), (4, 0, 0.3), (6, 0, 0.4), (1, -1, 1.0), (3, 1, 1.0), (5, 1, 2.0)),
    17: _HALOGEN,
    35: _HALOGEN,
    53: _HALOGEN,
}
"""By element: each valence, its formal charge and what it costs. Carbon's 2 is a carbene."""
NET_CHARGE_COST = 0.6
"""For each unit, so that of two forms with as many formal charges the neutral one wins."""
HYPERVALENT_PI_COST = 3.0
"""For a multiple bond between P, S or a halogen and carbon: thiophene has no sulfur(IV)."""
UNSATURATED_CATION_COST = 3.0
"""For a carbocation with under three neighbours, or N⁺ with two in a ring, which must be linear."""
TIME_LIMIT = 20.0
"""Seconds for one molecule."""


@dataclass(frozen=True, eq=False)
class Lewis:
    """One resonance form.

    Attributes
    ----------
    orders : [bonds]
    charges : [atoms]
    cost
        Zero if every atom has its usual valence.
    """

    orders: np.ndarray
    charges: np.ndarray
    cost: float


def lewis_structure(graph: Graph, lowest: float = -np.inf, highest: float = np.inf) -> Lewis | None:
    """The cheapest closed-shell structure whose total charge is in the range, if there is one."""
    n_atoms, n_bonds = len(graph.numbers), len(graph.bonds)
    degrees = graph.degrees
    states = [
        (atom, valence - degrees[atom], charge, cost)
        for atom, number in enumerate(graph.numbers.tolist())
        for valence, charge, cost in STATES.get(number, ())
        if valence >= degrees[atom] and (number != 6 or valence > 2 or degrees[atom] == 2)
    ]
    if len({state[0] for state in states}) < n_atoms:
        return None
    atom, spare, charge = np.array([state[:3] for state in states]).T
    owned = sparse.csr_array((np.ones(len(states)), (atom, np.arange(len(states)))))
    ends = (graph.bonds.ravel(), np.repeat(np.arange(n_bonds), 2))
    bonded = sparse.csr_array((np.ones(2 * n_bonds), ends), shape=(n_atoms, n_bonds))
    number, cost = graph.numbers[atom], np.array([state[3] for state in states])
    expanded = (number > 10) & (charge == 0) & (cost > 0) & (spare > 0)
    oxides = bonded @ np.isin(graph.numbers[graph.bonds], (7, 8)).any(1)
    cost += HYPERVALENT_PI_COST * (expanded & (oxides[atom] == 0))
    strained = (number == 6) | np.isin(atom, [a for ring in graph.rings for a in ring])
    cost += UNSATURATED_CATION_COST * (strained & (number < 8) & (charge > 0) & (degrees[atom] < 3))
    # A nitro group's two charges cost nothing, or it would turn dianion to balance distant cations.
    oxo = (graph.numbers == 8) & (degrees == 1)
    nitro = (bonded @ oxo[graph.bonds].any(1) > 1) & (graph.numbers == 7)
    cost -= 2.0 * (nitro[atom] & (charge > 0))

    # Unknowns: one state for each atom, each bond's order less one, and the net charge's two signs.
    rows = [[owned, None, None], [owned * spare, -bonded, None], [[charge], None, [[-1.0, 1.0]]]]
    matrix = sparse.block_array([*rows, [[charge], None, None]])
    fixed = np.r_[np.ones(n_atoms), np.zeros(n_atoms + 1)]
    solution = optimize.milp(
        np.r_[cost, np.zeros(n_bonds), NET_CHARGE_COST, NET_CHARGE_COST],
        constraints=optimize.LinearConstraint(matrix, np.r_[fixed, lowest], np.r_[fixed, highest]),
        integrality=1,
        bounds=optimize.Bounds(0, np.r_[np.ones(len(states)), [2] * n_bonds, np.inf, np.inf]),
        options={"time_limit": TIME_LIMIT},
    )
    if not solution.success:
        return None
    chosen, extra = np.split(solution.x[:-2].round(), [len(states)])
    return Lewis(1 + extra.astype(int), (owned @ (chosen * charge)).astype(int), solution.fun)
