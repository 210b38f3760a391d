"""Explaining rings, sites and interactions; by pair and group; and the baselines."""

import mdtraj
import numpy as np
import pytest

import nnpot
from nnpot.models.propagation import BASELINES
from samples import ASPIRIN, PEPTIDE, assert_close, exact, molecule, water_cell

pytestmark = pytest.mark.usefixtures("engine")


def water_on_acetone():
    acetone, water = molecule("CC(C)=O", 0), molecule("O", 0)
    axis = acetone.get_distance(1, 3, vector=True) / acetone.get_distance(1, 3)
    water.rotate(water.get_distance(1, 0, vector=True), axis)
    water.positions += acetone.positions[3] + 1.95 * axis - water.positions[1]
    return acetone + water


CASES = [
    (molecule("CC(=O)[O-]"), {}),
    (water_cell(), {}),
    (molecule("Oc1ccncc1"), {"ring": range(1, 7)}),
    (molecule("Oc1ccncc1"), {"site": ("proton", 4)}),
    (molecule("Oc1ccncc1"), {"site": ("acceptor", 7)}),
    (water_on_acetone(), {"between": (range(10), [10, 11, 12])}),
]


@pytest.mark.parametrize("rule", ["0", "gamma", "z+"])
@pytest.mark.parametrize(("atoms", "what"), CASES, ids=lambda case: str(case)[:25])
def test_atoms_pairs_and_groups_all_add_up_to_the_value(atoms, what, rule):
    """Pitfall 40."""
    why = nnpot.explain(atoms, rule=rule, **what)
    assert abs(why.remainder) < 1e-8
    for total in (why.atoms.sum(), why.pairs.relevance.sum(), why.summed().sum()):
        assert_close(total + why.constant, why.value, 1e-8)
    assert {"atom", "bond", "contact"} == set(why.pairs.kind)


def test_the_values_are_those_of_the_analysis_and_the_calculator():
    result = nnpot.analyze("Oc1ccncc1")
    atoms, sites = result.structure, result.sites.set_index(["probe", "atoms"])
    assert_close(
        nnpot.explain(atoms, ring=result.rings.atoms[0]).value, result.rings.score[0], 1e-4
    )
    for probe, atom, column in (
        ("proton", 4, "score"),
        ("donor", 4, "binding"),
        ("acceptor", 7, "score"),
    ):
        value = nnpot.explain(atoms, site=(probe, atom)).value
        assert_close(23.0605 * value, sites.loc[(probe, str(atom)), column], 0.1)

    pair = water_on_acetone()
    energies = [exact(part).get_potential_energy() for part in (pair, pair[:10], pair[10:])]
    why = nnpot.explain(pair, between=(range(10), range(10, 13)))
    assert_close(why.value, np.dot([1, -1, -1], energies), 1e-8)
    assert -0.3 < why.value < -0.1


def test_a_nitro_group_is_blamed_for_deactivating_the_ring_and_an_amine_is_not():
    shares = []
    for smiles, n in (("Nc1ccccc1", 1), ("[O-][N+](=O)c1ccccc1", 3)):
        why = nnpot.explain(molecule(smiles, 0), site=("electrophile", n + 3))
        shares.append(why.summed().iloc[0])
    assert shares[0] > shares[1] + 0.3


def test_groups_are_ring_systems_and_chains_or_residues():
    why = nnpot.explain(molecule(ASPIRIN))
    assert [name.split(":")[0] for name in why.summed().index] == ["C2H3O2", "C6H4", "CHO2"]
    assert_close(why.summed({"acid": [10, 11, 12, 20]})["acid"], why.summed().iloc[2], 1e-12)
    topology = mdtraj.load_topology(PEPTIDE["top"])
    peptide = nnpot.analyze(**PEPTIDE, stride=20, probes=[]).structure
    by_residue = nnpot.explain(peptide).summed(topology.subset(range(len(peptide))))
    assert by_residue.index.tolist() == ["GLY1", "TYR2", "SER3"]


def test_the_table_of_an_analysis_is_the_same_explanation():
    result = nnpot.analyze("Oc1ccncc1", probes=["proton"])
    table = result.explained.set_index(["kind", "atoms"])
    why = nnpot.explain(result.structure, ring=range(1, 7))
    assert_close(table.loc["atom", "ring 1 2 3 4 5 6"], why.atoms, 1e-4)
    assert_close(table.loc["atom", "energy"], result.atoms.relevance, 1e-4)
    assert_close(
        table.loc[("bond", "0 1"), "ring 1 2 3 4 5 6"],
        why.pairs.query("first == 0 and second == 1").relevance,
        1e-4,
    )
    assert_close(
        table.loc[("chain", "0 7"), "proton 4"],
        table.loc["atom", "proton 4"][["0", "7"]].sum(),
        1e-9,
    )


def test_occlusion_and_sensitivity_follow_their_definitions():
    atoms = molecule("CO")
    occlusion, sensitivity = (
        nnpot.explain(atoms, rule=rule) for rule in ("occlusion", "sensitivity")
    )
    whole, without = occlusion.target.masked(np.array([[1.0] * 6, [1, 0, 1, 1, 1, 1]]))
    assert_close(occlusion.elements[1], whole - without, 1e-9)
    assert_close(whole + occlusion.pair_terms.sum(), occlusion.value, 1e-9)
    # The slope along the embedding itself cannot exceed the length of the gradient.
    shrunk = occlusion.target.masked(np.array([[1, 1 - 1e-6, 1, 1, 1, 1]]))[0]
    length = nnpot.load().network.embedding[3].norm().item()
    assert 0 < abs(whole - shrunk) / 1e-6 <= sensitivity.atoms[1] * length


def test_the_default_rule_beats_sensitivity_and_chance_at_flipping():
    molecules = [
        molecule(s) for s in (ASPIRIN, "CN(C)c1ccncc1", "OCCc1ccsc1", "Clc1ccc(cc1)C(N)=O")
    ]
    rings = [range(4, 10), range(3, 9), range(3, 8), range(1, 7)]
    for cases in ([{}] * 4, [{"ring": ring} for ring in rings]):
        gaps = {}
        for rule in ("0", "sensitivity"):
            curves = sum(
                nnpot.explain(a, rule=rule, **what).flipping()
                for a, what in zip(molecules, cases, strict=True)
            ).mean()
            gaps[rule] = curves.lowest - curves.highest
            assert rule != "0" or curves.highest < curves.random < curves.lowest
        assert gaps["0"] > gaps["sensitivity"]


@pytest.mark.parametrize("rule", BASELINES)
def test_baselines_have_no_pairs(rule):
    why = nnpot.explain(molecule("CO"), rule=rule)
    assert np.isfinite(why.atoms).all()
    with pytest.raises(nnpot.InputError, match="has no pairs"):
        why.pairs  # noqa: B018


@pytest.mark.parametrize(
    ("what", "message"),
    [
        ({"ring": [0, 1, 2]}, "The rings are: 1 2 3 4 5 6"),
        ({"ring": [1, 99]}, "from 0 to 11"),
        ({"site": ("donor", 2)}, r"Its sites are \[0, 4\]"),
        ({"site": ("charge", 0)}, "cannot be explained"),
        ({"between": ([0], [4])}, "both reach atom"),
        ({"ring": range(1, 7), "site": ("donor", 0)}, "only one"),
        ({"site": 4}, "takes a pair"),
        ({"ring": 1}, "are no ring"),
        ({"rule": "alpha"}, "no rule 'alpha'"),
    ],
)
def test_bad_requests(what, message):
    with pytest.raises(nnpot.InputError, match=message):
        nnpot.explain(molecule("Oc1ccncc1"), **what)
