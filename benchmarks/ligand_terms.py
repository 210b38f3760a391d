"""A ligand's classical terms with TIP3P water, against coupled cluster for hydrogen-bonded dimers.

The dimers are those of HB375 with one water, at their equilibrium geometries.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import lewis_structure
from nnpot.chemistry.template import to_molecule
from nnpot.runtime.batch import Batch
from nnpot.units import COULOMB, KCAL_PER_MOL_PER_EV, KJ_PER_MOL_PER_EV
from nnpot_openmm.ligand import ligand_terms

TIP3P = {8: (-0.834, 0.315075, 0.635968), 1: (0.417, 0.1, 0.0)}


def interaction(dimer, field):
    """kcal/mol, or NaN unless exactly one of the two molecules is water."""
    graph = Graph.from_atoms(dimer)
    if graph.is_water.sum() != 3:
        return np.nan
    own, positions = graph.subset(np.flatnonzero(~graph.is_water)), dimer.positions[~graph.is_water]
    terms = ligand_terms(to_molecule(own, lewis_structure(own, 0, 0), positions), field)
    charges, sigmas, epsilons = np.array([TIP3P[z] for z in dimer.numbers[graph.is_water]]).T
    gaps = cdist(positions, dimer.positions[graph.is_water])
    sixth = (5 * np.add.outer(terms.sigmas, sigmas) / gaps) ** 6
    contact = 4 * np.sqrt(np.outer(terms.epsilons, epsilons)) * (sixth**2 - sixth)
    coulomb = COULOMB * np.outer(terms.charges, charges) / gaps
    return KCAL_PER_MOL_PER_EV * (coulomb + contact / KJ_PER_MOL_PER_EV).sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of reference data sets")
    parser.add_argument("--field", default="mmff", help="or openff")
    args = parser.parse_args()
    arrays = dict(np.load(args.data / "ncia_hb375.npz"))
    sizes = arrays["n_atoms"].astype(int)
    batch = Batch.of_molecules(arrays["numbers"], arrays["positions"], sizes, 0 * sizes)
    structures = dict(zip(arrays["name"], batch.to_atoms(), strict=True))
    table = pd.read_csv(args.data / "ncia_hb375_reactions.csv").query("distance_scale == 1")
    own = [interaction(structures[names.split()[0]], args.field) for names in table["names"]]
    errors = (own - table["reference_kcal_mol"]).dropna()
    reference = table["reference_kcal_mol"][errors.index].mean()
    print(
        f"{len(errors)} dimers, which bind by {-reference:.1f} kcal/mol on average: "
        f"mean error {errors.mean():+.2f}, mean absolute error {errors.abs().mean():.2f}"
    )


if __name__ == "__main__":
    main()
