"""TorchScript, which TorchForce and AIMNet2's file need, and whose public names PyTorch 2.16 lacks.

The functions behind those names are in the same modules from PyTorch 2.10 to 2.16.
"""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import BinaryIO

from torch import nn
from torch.jit import ScriptModule, _script, _serialization


def script(module: nn.Module) -> ScriptModule:
    """Compile a module."""
    # It warns of its own end, and of annotations in torch's GraphModule. Users can mend neither.
    with warnings.catch_warnings(action="ignore"):
        return _script.script(module)


def load(file: str | Path | BinaryIO) -> ScriptModule:
    """Read a compiled module onto the CPU."""
    with warnings.catch_warnings(action="ignore"):
        return _serialization.load(file, map_location="cpu")
