"""2D drawings of the molecule, with numbered atoms in colour."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdDepictor
from rdkit.Chem.Draw import rdMolDraw2D

from nnpot.analysis.results import Analysis
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import Lewis, lewis_structure
from nnpot.chemistry.template import to_molecule
from nnpot.report.tables import Ranking

MAX_ATOMS, MAX_MOLECULES = 400, 12
PIXELS_PER_ANGSTROM, SMALLEST, ROOM_FOR_LEGEND = 24, (320, 200), (640, 40)
HUES = {
    "blue": (0.35, 0.6, 0.95),
    "orange": (0.98, 0.55, 0.3),
    "pink": (0.96, 0.55, 0.7),
    "violet": (0.7, 0.58, 0.95),
    "green": (0.4, 0.8, 0.52),
    "cyan": (0.4, 0.82, 0.9),
    "yellow": (0.98, 0.82, 0.25),
    "grey": (0.7, 0.72, 0.75),
}
HUE_OF = {
    "ring": "blue",
    "proton": "pink",
    "electrophile": "violet",
    "donor": "green",
    "acceptor": "cyan",
    "charge": "yellow",
}
Colours = Mapping[int, Sequence[tuple[float, ...]]]
"""For atoms of the drawing. Several colours share the atom's disc."""


class Painting(NamedTuple):
    """Colours, and in words what they mean."""

    colours: Colours
    legend: str


class Sketch:
    """A molecule laid out in the plane. Only hydrogens on other atoms than carbon are drawn.

    Attributes
    ----------
    place
        By its label, the drawing's atom that stands for each atom. Caps have no label.
    size : [2]
        In pixels.
    """

    def __init__(
        self, graph: Graph, lewis: Lewis | None, positions: np.ndarray, labels: Sequence[int]
    ) -> None:
        molecule = to_molecule(graph, lewis, positions)
        for row, atom in enumerate(molecule.GetAtoms()):
            atom.SetIntProp("row", row)
            if row < len(labels):
                atom.SetProp("atomNote", str(labels[row]))
                # RDKit spares a hydrogen that has a map number.
                polar = atom.GetAtomicNum() == 1 and 6 not in graph.numbers[graph.neighbours[row]]
                atom.SetAtomMapNum(int(polar))
        keeping = Chem.RemoveHsParameters()
        keeping.removeMapped = False
        with rdBase.BlockLogs():
            self._molecule = Chem.RemoveHs(molecule, keeping, sanitize=False)
        drawn = {}
        for atom in self._molecule.GetAtoms():
            atom.SetAtomMapNum(0)
            drawn[atom.GetIntProp("row")] = atom.GetIdx()
        self.place = {
            label: drawn[row if row in drawn else graph.neighbours[row][0]]
            for row, label in enumerate(labels)
        }
        rdDepictor.Compute2DCoords(self._molecule)
        extent = np.ptp(self._molecule.GetConformer().GetPositions(), axis=0)[:2] + 3
        self.size = np.maximum(PIXELS_PER_ANGSTROM * extent, SMALLEST).astype(int)

    @classmethod
    def of(cls, analysis: Analysis) -> Sketch | None:
        """None if it is not `drawable`."""
        if not drawable(analysis.graph):
            return None
        graph, charge = analysis.graph, analysis.structure.info["charge"]
        lewis = analysis.lewis or lewis_structure(graph, charge, charge)
        return cls(graph, lewis, analysis.structure.positions, analysis.atoms["atom"].tolist())

    def by_relevance(self, relevance: np.ndarray, unit: str = "eV") -> Painting:
        """`relevance` is in the order of the labels. A hidden hydrogen's goes to its carbon."""
        if np.isnan(relevance).all():
            return Painting({}, "This model gives no relevance.")
        summed = np.bincount([*self.place.values()], relevance)
        largest = max(np.abs(summed).max(), 1e-9)
        colours = {
            atom: [_tint("blue" if value < 0 else "orange", abs(value) / largest)]
            for atom, value in enumerate(summed)
        }
        reach = f"{largest:.2g} {unit}".strip()
        return Painting(colours, f"Relevance: blue lowers and orange raises, by up to {reach}")

    def by_site(self, rankings: Sequence[Ranking]) -> Painting:
        """The best site of each probe."""
        colours, words = defaultdict(list), []
        for ranking in (ranking for ranking in rankings if ranking.is_probe):
            for atom in self._atoms(ranking.table["atoms"].iloc[0]):
                colours[atom].append(HUES[hue(ranking)])
            words.append(f"{hue(ranking)}: {ranking.role}")
        return Painting(dict(colours), ", ".join(words))

    def by_rank(self, ranking: Ranking) -> Painting:
        """An atom has the colour of the best entry that it belongs to."""
        scores = ranking.table["score"]
        colours: dict[int, Sequence[tuple[float, ...]]] = {}
        span = scores.max() - min(scores.min(), 0 if ranking.name == "ring" else np.inf)
        for atoms, score in reversed([*zip(ranking.table["atoms"], scores, strict=True)]):
            strength = 1 - 0.85 * (scores.max() - score) / max(span, 1e-9)
            colours |= dict.fromkeys(self._atoms(atoms), (_tint(hue(ranking), strength),))
        return Painting(colours, f"Deeper {hue(ranking)} is a higher {ranking.role} score")

    def svg(self, painting: Painting, *, legend: bool = False) -> str:
        """An ``svg`` element. Each labelled atom has a hidden circle, for a page to show."""
        canvas = self._drawn(rdMolDraw2D.MolDraw2DSVG, 1, painting, legend)
        text, atoms = canvas.GetDrawingText(), defaultdict(list)
        for label, atom in self.place.items():
            atoms[atom].append(str(label))
        marks = "".join(
            f"<circle class='mark' data-marks='{' '.join(labels)}' fill='none' r='13' "
            f"cx='{canvas.GetDrawCoords(atom).x:.1f}' cy='{canvas.GetDrawCoords(atom).y:.1f}'/>"
            for atom, labels in atoms.items()
        )
        return f"{text[text.index('<svg') : text.rindex('</svg>')]}{marks}</svg>"

    def png(self, painting: Painting) -> bytes:
        """With its legend, at three times the size of the SVG."""
        return self._drawn(rdMolDraw2D.MolDraw2DCairo, 3, painting, True).GetDrawingText()

    def _atoms(self, listed: str) -> set[int]:
        return {self.place[int(label)] for label in listed.split()}

    def _drawn(
        self, kind: type, scale: int, painting: Painting, legend: bool
    ) -> rdMolDraw2D.MolDraw2D:
        width, height = self.size.tolist()
        if legend:
            width, height = max(width, ROOM_FOR_LEGEND[0]), height + ROOM_FOR_LEGEND[1]
        canvas = kind(scale * width, scale * height)
        options = canvas.drawOptions()
        options.useBWAtomPalette()
        options.annotationFontScale, options.highlightRadius = 0.75, 0.42
        options.atomHighlightsAreCircles, options.padding = True, 0.04
        options.bondLineWidth, options.legendFontSize = 1.5 * scale, 14 * scale
        options.minFontSize, options.maxFontSize = 13 * scale, 22 * scale
        options.fixedBondLength = PIXELS_PER_ANGSTROM * scale
        colours = {atom: list(own) for atom, own in painting.colours.items()}
        canvas.DrawMoleculeWithHighlights(
            self._molecule, painting.legend * legend, colours, {}, {}, {}
        )
        canvas.FinishDrawing()
        return canvas


def drawable(graph: Graph) -> bool:
    """Whether a drawing could be read. RDKit lines up separate molecules along its edges."""
    return len(graph.numbers) <= MAX_ATOMS and len(graph.fragments) <= MAX_MOLECULES


def hue(ranking: Ranking) -> str:
    """The name in `HUES` of a ranking's colour."""
    return HUE_OF.get(ranking.name, "grey")


def _tint(name: str, strength: float) -> tuple[float, ...]:
    return tuple(float(1 - strength * (1 - part)) for part in HUES[name])
