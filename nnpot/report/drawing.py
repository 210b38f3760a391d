"""A 2D drawing of the molecule, with numbered atoms coloured by relevance."""

from __future__ import annotations

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem.Draw import rdMolDraw2D

from nnpot.analysis.results import Analysis
from nnpot.chemistry.lewis import lewis_structure
from nnpot.chemistry.template import to_molecule

MAX_ATOMS = 400
STABILISING, DESTABILISING = np.array([0.35, 0.6, 0.95]), np.array([0.98, 0.55, 0.3])


def draw(analysis: Analysis) -> str | None:
    """SVG, or None if there are too many atoms. A hydrogen's relevance goes to its heavy atom."""
    if len(analysis.structure) > MAX_ATOMS:
        return None
    graph, charge = analysis.graph, analysis.structure.info["charge"]
    molecule = to_molecule(graph, analysis.lewis or lewis_structure(graph, charge, charge))
    # Caps, and the atoms that complete a cut group, have no number and no colour.
    extra = len(graph.numbers) - len(analysis.atoms)
    relevance = np.pad(analysis.atoms["relevance"].fillna(0.0).to_numpy(), (0, extra))
    for atom, index in zip(
        molecule.GetAtoms(), [*analysis.atoms["atom"], *[""] * extra], strict=True
    ):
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
