"""The software and the model that an analysis was made with."""

from __future__ import annotations

import platform
import re
from functools import cache
from importlib.metadata import version

from nnpot.external.lookup import AnyEngine
from nnpot.models.storage import to_bytes

PACKAGES = ("nnpot", "torch", "numpy", "ase", "rdkit", "mdtraj")


@cache
def _versions() -> dict[str, str]:
    return {**{name: version(name) for name in PACKAGES}, "Python": platform.python_version()}


def versions() -> dict[str, str]:
    """By package."""
    return dict(_versions())


def describe_model(engine: AnyEngine) -> dict[str, str]:
    """Labelled lines: where the weights came from, and what their errors were measured against."""
    if (model := engine.model) is None:
        return {}
    # The checksum in the model file's header, which does not depend on how the file was written.
    checksum = re.findall(rb'"sha256":"(\w+)"', to_bytes(model))[0].decode()
    lines = {"Weights": model.description, "Checksum": checksum}
    for name, found in model.calibrations.items():
        error = f"{found.error:.2g} {found.unit}".strip()
        lines[f"Error of {name}"] = f"{error}, on {found.n_cases:,} cases of {found.reference}"
    return lines
