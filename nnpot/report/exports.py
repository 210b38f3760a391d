"""A result as the files of other programs."""

from __future__ import annotations

import gzip
import json
from collections.abc import Callable, Iterator
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd
from ase import Atoms
from ase.io.cube import write_cube
from ase.io.extxyz import write_extxyz
from rdkit import Chem

from nnpot.analysis.results import Analysis
from nnpot.errors import InputError, check_choice
from nnpot.files import replacing
from nnpot.report.figures import write_figure
from nnpot.report.movie import viewing_stride

FRAME_VALUES = ("energy", "energy_std", "force_std", "time_ps", "temperature_k")
B_FACTORS = (-99.99, 999.99)
"""What the column's six characters hold."""
ENVIRONMENT = 3.5
"""Å around an atom that chemiscope shows with it."""


def export(
    analysis: Analysis, path: Path, what: str | None, stride: int | None, *, overwrite: bool
) -> None:
    """See `nnpot.Analysis.export`."""
    ending = next((end for end in OF_FRAMES | OF_ONE if path.name.lower().endswith(end)), None)
    if ending is None:
        raise InputError(
            f"The ending of {path} names no format. Choose from {', '.join(OF_FRAMES | OF_ONE)}."
        )
    if ending in OF_FRAMES and what is not None:
        raise InputError(f"A {ending} file holds all the values. Leave out {what!r}.")
    if ending in OF_ONE and stride is not None:
        raise InputError(f"A {ending} file holds no trajectory. Leave out the stride.")
    if stride is not None and not (isinstance(stride, Integral) and stride > 0):
        raise InputError(f"The stride is {stride}. Give a whole number from 1.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}. Make it first.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another file, or pass overwrite=True.")
    with replacing(path) as partial:
        if ending in OF_FRAMES:
            OF_FRAMES[ending](analysis, partial, stride)
        else:
            OF_ONE[ending](analysis, partial, what)


def atom_values(analysis: Analysis) -> pd.DataFrame:
    """See `nnpot.Analysis.atom_values`. An atom that is in no ring or site has NaN there."""
    table = analysis.atoms.set_index("atom")[["relevance", "charge"]]
    table = table.rename(columns={"charge": "partial_charge"})
    for name, ranking in [("ring", analysis.rings), *analysis.sites.groupby("probe", sort=False)]:
        if len(ranking):
            each = ranking.assign(atom=ranking["atoms"].str.split()).explode("atom")
            table[name] = each["score"].groupby(each["atom"].astype(int)).max()
    return table.dropna(axis=1, how="all")


def write_map(analysis: Analysis, path: Path, probe: str | None) -> None:
    """A Gaussian cube file."""
    if not analysis.maps:
        raise InputError(
            "This result has no map. Analyse up to 300 atoms with the charge or the atom probe."
        )
    check_choice("map", probe := probe or next(iter(analysis.maps)), list(analysis.maps))
    origin, spacing, values = analysis.maps[probe]
    structure = analysis.structure
    boxed = Atoms(structure.numbers, structure.positions, cell=spacing * np.array(values.shape))
    with path.open("w", encoding="utf-8") as file:
        write_cube(file, boxed, values, origin, "nnpot: the probe's binding energy in kcal/mol")


def _frames(analysis: Analysis, stride: int) -> Iterator[Atoms]:
    """The selected atoms, with each frame's own relevance and charges, and the mean scores."""
    values, n_atoms = atom_values(analysis), len(analysis.atoms)
    by_frame = {"relevance": analysis.relevance.to_numpy(), "partial_charge": analysis.charges}
    described = analysis.frames.filter(FRAME_VALUES).dropna(axis=1, how="all").reset_index()
    # ASE gives the name "charge" a meaning of its own, and a colon parts the columns' names.
    scores = {
        f"{name.replace(':', '_')}_score": column.to_numpy()
        for name, column in values.items()
        if name not in by_frame
    }
    # The total charge holds only if no caps were left out.
    total = analysis.structure.info if n_atoms == len(analysis.structure) else {}
    for row, info in enumerate(described.iloc[::stride].to_dict("records")):
        positions = analysis.positions[row * stride, :n_atoms]
        atoms = Atoms(analysis.structure.numbers[:n_atoms], positions, info=total | info)
        atoms.arrays["input_index"] = values.index.to_numpy()
        for name in values.columns.intersection(list(by_frame)):
            atoms.arrays[name] = by_frame[name][row * stride, :n_atoms].astype(float)
        atoms.arrays.update(scores)
        yield atoms


def _write_xyz(analysis: Analysis, path: Path, stride: int | None) -> None:
    with path.open("w", encoding="utf-8") as file:
        write_extxyz(file, _frames(analysis, stride or 1))


def _write_chemiscope(analysis: Analysis, path: Path, stride: int | None) -> None:
    # It takes half a second to import.
    import chemiscope

    frames = list(_frames(analysis, stride or viewing_stride(analysis)))
    properties: dict[str, dict[str, object]] = {
        name: {"target": "structure", "values": [float(atoms.info[name]) for atoms in frames]}
        for name in frames[0].info
    }
    for name in (name for name in frames[0].arrays if name != "positions"):
        values = np.concatenate([atoms.arrays[name] for atoms in frames]).astype(float)
        properties[name] = {"target": "atom", "values": values.round(5)}
    colour = {"color": {"property": "relevance"}} if "relevance" in properties else {}
    document = chemiscope.create_input(
        [Atoms(atoms.numbers, atoms.positions.round(4)) for atoms in frames],
        metadata={"name": analysis.name},
        properties=properties,
        environments=chemiscope.all_atomic_environments(frames, ENVIRONMENT),
        settings={"structure": [{"environments": {"activated": False}, **colour}]},
    )
    text = json.dumps(document).encode()
    path.write_bytes(gzip.compress(text) if path.suffix.lower() == ".gz" else text)


def _write_pdb(analysis: Analysis, path: Path, column: str | None) -> None:
    """The first frame. An atom that has no such value gets an occupancy of zero."""
    table, n_atoms = atom_values(analysis), len(analysis.atoms)
    check_choice("value", column := column or next(iter(table), "relevance"), list(table))
    molecule = analysis.graph.subset(np.arange(n_atoms)).to_rdkit()
    conformer = Chem.Conformer(n_atoms)
    conformer.SetPositions(analysis.structure.positions[:n_atoms])
    molecule.AddConformer(conformer)
    names = analysis.names.itertuples(index=False)
    if analysis.names.empty:
        elements = analysis.atoms["element"].str.upper()
        names = ((name, "MOL", 1, "") for name in elements + analysis.atoms["atom"].astype(str))
    values = table[column].clip(*B_FACTORS)
    for atom, value, (name, residue, number, chain) in zip(
        molecule.GetAtoms(), values, names, strict=True
    ):
        # A one-letter element stands in the name's second column.
        name = f" {name}" if len(atom.GetSymbol()) == 1 and len(name) < 4 else name
        info = Chem.AtomPDBResidueInfo(
            f"{name:4.4}",
            residueName=f"{residue:>3.3}",
            residueNumber=int(number) % 10_000,
            chainId=f"{chain:1.1}",
            occupancy=float(pd.notna(value)),
            tempFactor=float(np.nan_to_num(value)),
            isHeteroAtom=analysis.names.empty,
        )
        atom.SetMonomerInfo(info)
    remark = f"REMARK   1 NNPOT: THE B-FACTOR COLUMN HOLDS {column}\n"
    path.write_text(remark + Chem.MolToPDBBlock(molecule), encoding="utf-8")


OF_FRAMES: dict[str, Callable[[Analysis, Path, int | None], None]] = {
    ".extxyz": _write_xyz,
    ".xyz": _write_xyz,
    ".json": _write_chemiscope,
    ".json.gz": _write_chemiscope,
}
OF_ONE: dict[str, Callable[[Analysis, Path, str | None], None]] = {
    ".pdb": _write_pdb,
    ".cube": write_map,
    ".svg": write_figure,
    ".png": write_figure,
}
