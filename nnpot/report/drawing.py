"""A 2D drawing of the molecule, with numbered atoms coloured by relevance."""

from __future__ import annotations

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem.Draw import rdMolDraw2D

from nnpot.analysis.results import Analysis
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import lewis_structure

MAX_ATOMS = 400
STABILISING, DESTABILISING = np.array([0.35, 0.6, 0.95]), np.array([0.98, 0.55, 0.3])


def draw(analysis: Analysis) -> str | None:
    """SVG, or None if there are too many atoms. A hydrogen's relevance goes to its heavy atom."""
    if len(analysis.structure) > MAX_ATOMS:
        return None
    graph = analysis.graph
    molecule = _with_bond_orders(graph, analysis.structure.info["charge"])
    relevance = analysis.atoms["relevance"].to_numpy(copy=True)
    for atom, index in zip(molecule.GetAtoms(), analysis.atoms["atom"], strict=True):
        atom.SetProp("atomNote", str(index))
        atom.SetIntProp("row", atom.GetIdx())
    with rdBase.BlockLogs():
        molecule = Chem.RemoveHs(molecule, sanitize=False)
    rows = [atom.GetIntProp("row") for atom in molecule.GetAtoms()]
    for hydrogen in sorted(set(range(len(relevance))) - set(rows)):
        relevance[graph.neighbours[hydrogen][0]] += relevance[hydrogen]

    shares = relevance[rows] / max(np.abs(relevance[rows]).max(), 1e-9)
    tints = np.where(shares[:, None] < 0, STABILISING, DESTABILISING)
    colours = 1 - np.abs(shares)[:, None] * (1 - tints)
    width = int(np.clip(120 * len(rows) ** 0.5, 360, 900))
    canvas = rdMolDraw2D.MolDraw2DSVG(width, 2 * width // 3)
    options = canvas.drawOptions()
    options.useBWAtomPalette()
    options.annotationFontScale = 0.7
    canvas.DrawMolecule(
        molecule,
        highlightAtoms=list(range(len(rows))),
        highlightBonds=[],
        highlightAtomColors=dict(enumerate(map(tuple, colours.tolist()))),
    )
    canvas.FinishDrawing()
    text = canvas.GetDrawingText()
    return text[text.index("<svg") :]


def _with_bond_orders(graph: Graph, charge: int) -> Chem.Mol:
    molecule, lewis = graph.to_rdkit(), lewis_structure(graph, charge, charge)
    if lewis is not None:
        for bond, order in zip(molecule.GetBonds(), lewis.orders.tolist(), strict=True):
            bond.SetBondType(Chem.BondType.values[order])
        for atom, formal in zip(molecule.GetAtoms(), lewis.charges.tolist(), strict=True):
            atom.SetFormalCharge(formal)
        molecule.UpdatePropertyCache(strict=False)
    return molecule
