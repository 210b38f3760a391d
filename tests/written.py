"""One molecule in each text format, laid out as the usual programs write it."""

from rdkit import Chem

from nnpot.chemistry.smiles import parse_smiles
from samples import molecule

GAFF = {"C": "ca", "O": "os", "N": "na", "H": "ho", "Cl": "cl", "Br": "br"}


def with_coordinates(smiles, name="sample"):
    whole = parse_smiles(smiles)
    conformer = Chem.Conformer(whole.GetNumAtoms())
    conformer.SetPositions(molecule(smiles, 0).positions.round(2))
    whole.AddConformer(conformer)
    whole.SetProp("_Name", name)
    return whole


def _rows(whole):
    symbols = [atom.GetSymbol() for atom in whole.GetAtoms()]
    return enumerate(zip(symbols, whole.GetConformer().GetPositions(), strict=True), 1)


def gro(whole):
    lines = [
        f"{1:5}{'LIG':<5}{f'{symbol.upper()}{k}':>5}{k:5}{x / 10:8.3f}{y / 10:8.3f}{z / 10:8.3f}"
        for k, (symbol, (x, y, z)) in _rows(whole)
    ]
    box = "   0.00000" * 3
    return "\n".join([whole.GetProp("_Name"), f"{len(lines):5}", *lines, box, ""])


def mol2(whole, kind=lambda symbol: f"{symbol}.2" if symbol in "CNO" else symbol, charge=0):
    atoms = [
        f"{k:7} {symbol.upper()}{k} {x:9.4f} {y:9.4f} {z:9.4f} {kind(symbol)} 1 LIG1 "
        f"{charge / whole.GetNumAtoms():.4f}"
        for k, (symbol, (x, y, z)) in _rows(whole)
    ]
    bonds = [
        f"{bond.GetIdx() + 1:6} {bond.GetBeginAtomIdx() + 1} {bond.GetEndAtomIdx() + 1} 1"
        for bond in whole.GetBonds()
    ]
    head = [whole.GetProp("_Name"), f" {len(atoms)} {len(bonds)} 0", "SMALL", "USER_CHARGES", ""]
    return "\n".join(
        ["@<TRIPOS>MOLECULE", *head, "@<TRIPOS>ATOM", *atoms, "@<TRIPOS>BOND", *bonds, ""]
    )


WRITERS = {
    "sdf": lambda whole: Chem.MolToMolBlock(whole) + "$$$$\n",
    "mol": Chem.MolToV3KMolBlock,
    "pdb": Chem.MolToPDBBlock,
    "xyz": Chem.MolToXYZBlock,
    "gro": gro,
    "mol2": mol2,
}


def text_of(ending, smiles, name="sample"):
    return WRITERS[ending](with_coordinates(smiles, name))
