"""`export`: a model as a file that OpenMM's TorchForce runs without nnpot."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

import torch

from nnpot.external.export import scripted_region
from nnpot.external.lookup import AnyModel, open_engine
from nnpot.files import check_folder, check_inputs, replacing
from nnpot.reading.source import Reading, Source
from nnpot.runtime.region import Region
from nnpot.simulation.start import read_region


def export(
    source: Source,
    out: str | os.PathLike[str],
    *,
    top: str | os.PathLike[str] | None = None,
    select: str | None = None,
    charge: int | None = None,
    template: str | os.PathLike[str] | None = None,
    elements: Mapping[str, str] | None = None,
    record: str | None = None,
    model: AnyModel = None,
    dtype: str | torch.dtype = "float32",
    overwrite: bool = False,
) -> Region:
    """Write TorchScript for the atoms of `source` in their order, and return the chosen ones.

    Parameters
    ----------
    top, select, charge, template, elements
        As in `nnpot.analyze`, but the default is every atom, and a selection is capped where it is.
    record
        The name of a record in an SDF file, or its number from 1.
    model
        An nnpot model or its path, or a torch module that TorchScript can compile.
    """
    path = Path(out)
    check_inputs(path.parent, (path.name,), source, top, model)
    check_folder(path.parent, (path.name,), overwrite=overwrite)
    engine = open_engine(model, device="cpu", dtype=dtype)
    reading = Reading(
        top=top, select=select, charge=charge, template=template, elements=elements or {}
    )
    region = read_region(source, engine.model, reading, record)
    module = scripted_region(engine, region, with_forces=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(module.save_to_buffer())
    return region
