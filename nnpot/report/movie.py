"""The data of the page's 3D view."""

from __future__ import annotations

from base64 import b64encode
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import vdw_radii

from nnpot.analysis.results import Analysis
from nnpot.chemistry.graph import Graph
from nnpot.dynamics.point_charge import CLEARANCE
from nnpot.report.drawing import HUES
from nnpot.report.series import abscissa
from nnpot.units import COULOMB, KCAL_PER_MOL_PER_EV

MOST_FRAMES, MOST_POSITIONS = 1000, 150_000


def viewing_stride(analysis: Analysis) -> int:
    """So many frames give way to one in a viewer, whose file then stays a few megabytes."""
    n_frames, n_atoms = analysis.charges.shape
    return -(-n_frames // max(1, min(MOST_FRAMES, MOST_POSITIONS // n_atoms)))


def movie(analysis: Analysis) -> dict[str, Any]:
    """For JSON. Arrays are float32 in base64, and frames are superposed on the first."""
    rows, structure = slice(None, None, viewing_stride(analysis)), analysis.structure
    around, surface = analysis.surroundings, analysis.surface
    pocket = Atoms(around["number"].to_numpy(int), around[["x", "y", "z"]].to_numpy(float))
    probes, relevance = surface.columns[4:], analysis.atoms["relevance"]
    names = dict(zip(analysis.residues["residue"], analysis.residues["name"], strict=True))
    centre = structure.positions.mean(axis=0)
    axes = np.linalg.eigh((structure.positions - centre).T @ (structure.positions - centre))[1]
    # The flattest direction points at the reader, and no stereocentre is mirrored.
    turn = axes[:, ::-1] * np.sign(np.linalg.det(axes[:, ::-1]))

    def facing(positions: Any) -> str:
        return _packed((np.asarray(positions, float) - centre) @ turn)

    return {
        **_molecule(structure, analysis.graph),
        "labels": analysis.atoms["atom"].tolist(),
        "frames": analysis.frames.index[rows].tolist(),
        "x": abscissa(analysis).iloc[rows].tolist(),
        "positions": facing(_superposed(analysis.positions[rows], structure.numbers > 1)),
        "relevance": None
        if relevance.isna().all()
        else {
            "values": _packed(analysis.relevance.iloc[rows, : len(relevance)]),
            "means": _packed(relevance),
            "hues": [HUES["blue"], HUES["orange"]],
        },
        "field": None
        if "charge" not in probes
        else {
            "charges": _packed(analysis.charges[rows]),
            "radii": _packed(CLEARANCE * vdw_radii[structure.numbers]),
            "coulomb": COULOMB * KCAL_PER_MOL_PER_EV,
        },
        "points": facing(surface[["x", "y", "z"]]),
        "surfaces": {
            name: {"values": _packed(surface[name]), "reach": surface[name].abs().quantile(0.98)}
            for name in probes
        },
        "pocket": None
        if around.empty
        else {
            **_molecule(pocket, Graph.from_atoms(pocket)),
            "positions": facing(pocket.positions),
            "residues": around["residue"].tolist(),
            "names": {str(index): name for index, name in names.items()},
        },
    }


def _molecule(atoms: Atoms, graph: Graph) -> dict[str, list]:
    return {"elements": atoms.get_chemical_symbols(), "neighbours": graph.neighbours}


def _packed(values: Any) -> str:
    return b64encode(np.asarray(values, "<f4").tobytes()).decode()


def _superposed(frames: np.ndarray, heavy: np.ndarray) -> np.ndarray:
    """Kabsch's rotation of each of `frames` [frames, atoms, 3], all at once."""
    fitted = heavy | (heavy.sum() < 3)
    centres = frames[:, fitted].mean(axis=1, keepdims=True, dtype=float)
    centred = frames - centres
    left, _, right = np.linalg.svd(centred[:, fitted].mT @ centred[0, fitted])
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[:, None]
    moved = centred @ left @ right + centres[0]
    # A linear molecule is free to turn about its axis, and the surface belongs to this very frame.
    moved[0] = frames[0]
    return moved
