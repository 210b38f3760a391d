"""The model file: safetensors arrays, with one JSON document in its header. See docs/formats.md."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
import torch

from nnpot.errors import InputError, ModelFileError
from nnpot.models.config import Architecture
from nnpot.models.families import build_network
from nnpot.models.model import BASELINES, Calibration, Committee, Model
from nnpot.models.readout import RingReadout

FORMAT = 3
SINCE_FORMAT_3 = ("baseline", "has_charges", "closed_shells")
MAX_BYTES = 500_000_000
BUNDLED = Path(__file__).with_name("organic.safetensors")
ModelLike = Model | str | os.PathLike[str] | None
"""A model, the path of one, or None for the bundled one."""
_Module = TypeVar("_Module", bound=torch.nn.Module)


def load(path: str | os.PathLike[str] | None = None) -> Model:
    """Read a model file, or the bundled model if no path is given. No code in a file is run."""
    file = BUNDLED if path is None else Path(path)
    if not file.is_file():
        raise ModelFileError(f"There is no model file {file}. Check the path.")
    if file.stat().st_size > MAX_BYTES:
        raise ModelFileError(f"{file} is too large to be an nnpot model. Check the path.")
    return from_bytes(file.read_bytes(), str(file))


def from_bytes(data: bytes, file: str = "The model") -> Model:
    """The inverse of `to_bytes`. Pickled calculators and saved Systems call it by this name."""
    try:
        arrays = safetensors.numpy.load(data)
        # The library gives the header's metadata only for a file on disk.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).get(
            "__metadata__", {}
        )
        if "nnpot" not in header:
            raise ModelFileError(f"{file} holds arrays, but no nnpot model. Check the path.")
        document = json.loads(header["nnpot"])
        if document["format"] > FORMAT:
            raise ModelFileError(
                f"{file} has model format {document['format']}, and this nnpot reads up to "
                f"{FORMAT}. Upgrade nnpot."
            )
        if header["sha256"] != _checksum(header["nnpot"], arrays):
            raise ValueError("its checksum does not match")
        return _assemble(document, arrays)
    except ModelFileError:
        raise
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise ModelFileError(
            f"{file} is damaged or is not an nnpot model ({str(error).splitlines()[0]}). "
            "Copy it again from its source. nnpot never opens pickles or torch.save files."
        ) from None


def resolve(model: ModelLike) -> Model:
    """The model that an optional `model` argument means."""
    if model is None:
        return _bundled()
    if not isinstance(model, Model | str | os.PathLike):
        raise InputError(
            f"This needs nnpot's own layers, which a {type(model).__name__} does not have. Give a "
            "model from nnpot.load, or its path."
        )
    return model if isinstance(model, Model) else load(model)


def to_bytes(model: Model) -> bytes:
    """The contents of a model file."""
    document = {
        "format": FORMAT,
        "architecture": asdict(model.network.shape),
        "elements": model.elements,
        "charge_range": model.charge_range,
        "level_of_theory": model.level_of_theory,
        "calibrations": {name: asdict(value) for name, value in model.calibrations.items()},
        "description": model.description,
        **{name: getattr(model, name) for name in SINCE_FORMAT_3},
    }
    arrays = {"references": model.references.astype(np.float64)}
    arrays.update({f"committee.{name}": own.members for name, own in model.committees.items()})
    arrays.update({f"noise.{name}": weights for name, weights in model.noise.items()})
    for prefix, module in (("network.", model.network), ("rings.", model.ring_readout)):
        if module is not None:
            state = module.state_dict(prefix=prefix)
            arrays.update({name: value.cpu().numpy() for name, value in state.items()})
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    text = json.dumps(document)
    header = {"nnpot": text, "sha256": _checksum(text, arrays)}
    return safetensors.numpy.save(arrays, header)


@cache
def _bundled() -> Model:
    return load()


def _checksum(document: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(document.encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype} {arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _assemble(document: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    def under(prefix: str) -> dict[str, np.ndarray]:
        return {
            name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)
        }

    def filled(module: _Module, prefix: str) -> _Module:
        state = {name: torch.tensor(array) for name, array in under(prefix).items()}
        module.load_state_dict(state, assign=True)
        return module

    fields = document["architecture"]
    if document["format"] == 1:
        fields = {**fields, "first_channels": fields["channels"], "cubic": False}
    shape = Architecture.from_dict(fields)
    lowest, highest = document["charge_range"]
    later = {name: document[name] for name in SINCE_FORMAT_3} if document["format"] > 2 else {}
    if later.get("baseline", "") not in ("", *BASELINES):
        raise ValueError("its baseline is unknown")
    return Model(
        network=filled(build_network(shape), "network."),
        references=arrays["references"],
        elements=tuple(document["elements"]),
        charge_range=(lowest, highest),
        level_of_theory=document["level_of_theory"],
        committees={name: Committee(members) for name, members in under("committee.").items()},
        ring_readout=filled(RingReadout(shape.features), "rings.") if under("rings.") else None,
        calibrations={name: Calibration(**c) for name, c in document["calibrations"].items()},
        description=document["description"],
        noise=under("noise."),
        **later,
    )
