"""From whatever a user gives as a model to something that gives energies."""

from __future__ import annotations

import os
import pkgutil
import re
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

import torch
from torch import nn

from nnpot.errors import InputError
from nnpot.external.aimnet2 import AIMNet2
from nnpot.external.base import External
from nnpot.external.calculators import CalculatorModel
from nnpot.external.corrected import Corrected
from nnpot.external.modules import TorchModel
from nnpot.models.storage import ModelLike, resolve
from nnpot.runtime.engine import Engine

AnyEngine: TypeAlias = Engine | External
AnyModel: TypeAlias = ModelLike | External | nn.Module | object
"""An nnpot model or its path, an ASE calculator, a torch module, or a name for `find_external`."""
NAMED = re.compile(r"aimnet2|(gfn2-)?xtb|[\w.]+:[\w.]+", re.IGNORECASE)


def open_engine(
    model: AnyModel, *, device: str | torch.device = "auto", dtype: str | torch.dtype = "float32"
) -> AnyEngine:
    """`device` and `dtype` are for nnpot's models. Others run as their owner has set them up."""
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        if name.endswith(".jpt") or (NAMED.fullmatch(name) and not os.path.isfile(name)):
            return find_external(name)
    if isinstance(own := getattr(model, "engine", None), Engine):
        model = own.model
    if (other := _wrapped(model)) is not None:
        return other
    found = resolve(model)  # type: ignore[arg-type]
    is_corrected = bool(found.baseline) and found.network.shape.is_smooth
    engine = Engine(found, device=device, dtype=dtype, bare=is_corrected)
    return Corrected(find_external(found.baseline), engine) if is_corrected else engine


def find_external(name: str) -> External:
    """``aimnet2`` or its ``.jpt`` file, ``xtb``, or the ``module:function`` that makes a model."""
    if name.lower() == "aimnet2":
        if (package := find_spec("Auto3D")) is None or package.origin is None:
            raise InputError("AIMNet2 is not installed. Run `pip install --no-deps auto3d==2.3.1`.")
        return AIMNet2(Path(package.origin).parent / "models/aimnet2_wb97m-d3_0.jpt")
    if name.endswith(".jpt"):
        return AIMNet2(name)
    if name.lower() in ("xtb", "gfn2-xtb"):
        return _XTB()
    try:
        if (found := _wrapped(pkgutil.resolve_name(name)())) is None:
            raise TypeError("it returns something else")
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{name!r} is not a model ({error}). Use aimnet2, xtb, or module:function, where the "
            "module is on PYTHONPATH and the function returns an ASE calculator or a torch module."
        ) from None
    found.level_of_theory = name
    return found


class _XTB(CalculatorModel):
    def __init__(self) -> None:
        if find_spec("tblite") is None:
            raise InputError("GFN2-xTB is not installed. Run `pip install tblite`.")
        from tblite.ase import TBLite

        super().__init__(TBLite(method="GFN2-xTB", verbosity=0), "GFN2-xTB")

    def __reduce__(self) -> tuple[object, ...]:
        """A copy starts afresh, since a calculator that has been used cannot be pickled."""
        return find_external, ("xtb",), {"given": self.given}


def _wrapped(model: object) -> External | None:
    if isinstance(model, External):
        return model
    if hasattr(model, "implemented_properties"):
        return CalculatorModel(model)
    return TorchModel(model) if isinstance(model, nn.Module) else None
