"""Bonds, charges and Lewis structures from geometry."""

import numpy as np
import pytest
from ase import Atoms

from nnpot import InputError
from nnpot.chemistry.charge import infer_charge
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import lewis_structure
from nnpot.chemistry.smiles import parse_smiles
from samples import ASPIRIN, molecule

CLEAR = """
O CC(=O)Oc1ccccc1C(=O)O c1ccsc1 c1ccccc1[N+](=O)[O-] CS(C)=O CS(C)(=O)=O CS(=O)(=O)[O-] C[S+](C)C
COP(=O)([O-])[O-] C[P+](C)(C)C c1cc[nH+]cc1 c1c[nH+]c[nH]1 [O-]c1ccccc1 NC(N)=[NH2+] CC(=O)[O-]
[NH3+]CC(=O)[O-] [NH3+]CC[NH3+] CN=[N+]=[N-] C[N+]#[C-] [O-][n+]1ccccc1 O=C1C=CC(=O)C=C1 [Cl-]
C[NH3+].[Cl-] [OH3+] [OH-] Cc1nn[n-]n1 CC(=O)[N-]S(C)(=O)=O [O-][N+](=O)[O-] CC(N)=S c1cc[o+]cc1
C[n+]1ccsc1 [C-]#N [C-]#[O+] CC(=O)C=C(C)[O-] [O-]S([O-])(=O)=O c1ccc2cc3ccccc3cc2c1 CC#N
O=[N+]([O-])c1nccn1CCC[n+]1cccc2ccccc21 CC(=O)C(C)=O NC(=O)C(N)=O Cn1cnc2c1c(=O)n(C)c(=O)n2C
""".split()


@pytest.mark.parametrize("smiles", CLEAR)
def test_bonds_and_charge_are_recovered_from_the_geometry(smiles):
    atoms = molecule(smiles)
    graph = Graph.from_atoms(atoms)
    written = {
        frozenset((b.GetBeginAtomIdx(), b.GetEndAtomIdx())) for b in parse_smiles(smiles).GetBonds()
    }
    assert set(map(frozenset, graph.bonds.tolist())) == written
    assert infer_charge(graph, frames=molecule(smiles, 0).positions[None]) == atoms.info["charge"]


@pytest.mark.parametrize("smiles", ["[cH-]1cccc1", "[cH+]1cccccc1", "[CH2+]c1ccccc1"])
def test_a_carbon_ion_of_either_sign_is_not_guessed(smiles):
    with pytest.raises(InputError, match="unclear"):
        infer_charge(Graph.from_atoms(molecule(smiles)))


@pytest.mark.parametrize(
    "smiles",
    ["C[n+]1ccc(cc1)-c1cc[n+](C)cc1", "[O-]c1ccc([O-])cc1", "c1c[nH+]cc[nH+]1", "CN1C=CN(C)[C]1"],
)
def test_a_geometry_that_contradicts_the_likeliest_charge_is_not_overruled(smiles):
    atoms = molecule(smiles, 0)
    with pytest.raises(InputError, match="unclear"):
        infer_charge(Graph.from_atoms(atoms), frames=atoms.positions[None])


@pytest.mark.parametrize(
    "smiles", ["[O-]c1c([O-])c(=O)c1=O", "[O-]C1=C([O-])C(=O)C(=O)C1=O", "[O-]c1ccccc1[O-]"]
)
def test_a_dianion_does_not_pass_as_its_neutral_twin(smiles):
    atoms = molecule(smiles, 0)
    with pytest.raises(InputError, match="unclear"):
        infer_charge(Graph.from_atoms(atoms), frames=atoms.positions[None])


def test_an_acetyl_radical_is_not_taken_for_an_acylium_ion():
    atoms = molecule("CC#[O+]", 0)
    assert infer_charge(Graph.from_atoms(atoms), frames=atoms.positions[None]) == 1
    atoms = molecule("CC=O", 0)[:-1]
    with pytest.raises(InputError, match="unclear"):
        infer_charge(Graph.from_atoms(atoms), frames=atoms.positions[None])


def test_written_hydrogens_do_not_shift_the_heavy_atoms():
    assert molecule("[H]OC([H])=O").numbers.tolist() == [8, 6, 8, 1, 1]


def test_a_lewis_structure_at_a_given_charge():
    graph = Graph.from_atoms(molecule(ASPIRIN))
    assert np.bincount(lewis_structure(graph, 0, 0).orders).tolist() == [0, 16, 5]
    assert lewis_structure(graph, 1, 1) is None


def test_rings_and_symmetry_classes():
    graph = Graph.from_atoms(molecule("c1ccc2ccccc2c1"))
    assert [sorted(ring) for ring in graph.rings] == [[0, 1, 2, 3, 8, 9], [3, 4, 5, 6, 7, 8]]
    assert len(set(graph.symmetry_classes[:10])) == 3


def test_equal_molecules_are_separate_sites():
    two = Atoms("OHHOHH", [(0, 0, 0), (1, 0, 0), (0, 1, 0), (5, 0, 0), (6, 0, 0), (5, 1, 0)])
    assert len(set(Graph.from_atoms(two).symmetry_classes)) == 4


@pytest.mark.parametrize("text", ["", "C(C", "c1ccnc1", "C(C)(C)(C)(C)C", "CO 2"])
def test_bad_smiles(text, capfd):
    with pytest.raises(InputError, match="SMILES"):
        parse_smiles(text)
    assert capfd.readouterr() == ("", "")
