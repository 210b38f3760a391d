"""The command that describes a model and this machine."""

import shutil
from dataclasses import asdict
from typing import Any

import typer

from nnpot.cli.options import Json, ModelFile
from nnpot.cli.output import print_json


def info(model: ModelFile = None, as_json: Json = False) -> None:
    """Describe a model, this machine, and what would be faster.

    Example: nnpot info --model my-model/model.safetensors
    """
    from importlib.metadata import version
    from importlib.util import find_spec

    from nnpot.cli.display import show_card
    from nnpot.models.storage import BUNDLED
    from nnpot.runtime.engine import Engine
    from nnpot.runtime.programs import cache_folder, find_compiler

    engine = Engine(model, bare=True)
    found, has_torchforce = engine.model, find_spec("openmmtorch") is not None
    faster = {
        "install a C++ compiler, such as g++": find_compiler() is None,
        "install a CUDA build of torch, since this machine has an NVIDIA driver": (
            engine.device.type == "cpu" and shutil.which("nvidia-smi") is not None
        ),
        "install openmm-torch, so that OpenMM stays on the GPU": (
            engine.device.type == "cuda" and not has_torchforce
        ),
    }
    facts: dict[str, Any] = {
        "versions": {name: version(name) for name in ("nnpot", "torch", "ase", "openmm")},
        "model": model or BUNDLED,
        **{name: getattr(found, name) for name in ("description", "level_of_theory", "baseline")},
        "elements": found.symbols,
        "charge_range": found.charge_range,
        "closed_shells": found.closed_shells,
        "architecture": asdict(engine.network.shape),
        "calibrations": {name: asdict(own) for name, own in found.calibrations.items()},
        "device": str(engine.device),
        "compiler": find_compiler(),
        "compiled": engine.compiled,
        "cache": cache_folder(),
        "bridges": ["torch"] * has_torchforce + ["python"],
        "faster": [advice for advice, applies in faster.items() if applies],
    }
    if as_json:
        return print_json(**facts)
    for name, value in _lines(facts).items():
        typer.echo(f"{name:<17}{value}")
    if model is None:
        show_card()


def _lines(facts: dict[str, Any]) -> dict[str, str]:
    shape, baseline = facts["architecture"], facts["baseline"]
    state = "ready" if facts["compiled"] else "not built yet"
    reach = f"{shape['cutoff']:g} Å"
    if shape["family"] == "nnpot":
        reach += f"; {shape['long_cutoff']:g} Å for Coulomb and dispersion"
    return {
        "versions": ", ".join(map(" ".join, facts["versions"].items())),
        "model": facts["description"],
        "level of theory": facts["level_of_theory"],
        "family": shape["family"] + f", as a correction to {baseline}" * bool(baseline),
        "elements": " ".join(facts["elements"]),
        "total charge": "{:+d} to {:+d}".format(*facts["charge_range"])
        + ", closed shells" * facts["closed_shells"],
        "cutoff": f"none; up to {shape['largest']} atoms" if shape["largest"] else reach,
        **{
            f"{name} error": "{error:.2g} {unit} RMS on {n_cases} of {reference}".format(**own)
            for name, own in facts["calibrations"].items()
        },
        "device": facts["device"],
        "compiler": facts["compiler"] or "none",
        "compiled code": f"{state}, in {facts['cache']}",
        "OpenMM bridges": ", ".join(facts["bridges"]),
        "for more speed": "; ".join(facts["faster"]) or "there is nothing to install",
    }
