"""Train shapes of network for equal time on the same labels, and compare error with step time.

Each trained variant is kept in the output folder, so the timing can be repeated on a quiet machine.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import nnpot
import systems
from nnpot.models.config import Architecture
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.loop import Schedule, train
from nnpot.training.references import less_references, starting_point
from nnpot_ase import NNPotCalculator

SIMPLE = {"radial": 8, "first_channels": 16, "cubic": False}
VARIANTS = {
    "narrow": SIMPLE | {"features": 96, "hidden": 96, "passed": 0},
    "wide": SIMPLE
    | {"features": 160, "hidden": 160, "channels": 24, "first_channels": 24, "passed": 0},
    "passing": SIMPLE,
    "deep": SIMPLE | {"layers": 3},
    "bundled": {},
}
TIMED = ("aspirin", "imatinib", "water648")


def trained(name, data, minutes):
    elements = tuple(np.unique(data.batch.numbers).tolist())
    model = starting_point(Architecture(elements=elements, **VARIANTS[name]), data, "a trial")
    done = train(model.network, less_references(data, model), Schedule(minutes=minutes))
    return replace(model, description=f"{done.structures}")


def errors(model, validation):
    data = less_references(validation, model)
    result = Engine(model, compile="never")(data.batch)
    return {
        "weights": sum(weight.numel() for weight in model.network.parameters()),
        "structures seen": int(model.description),
        "force, meV/Å": 1000 * np.abs(result.forces - data.labels.forces).mean(),
        "energy, meV": 1000 * np.abs(result.energy - data.labels.energy).mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--labels", type=Path, required=True, help="the labels of recipes/organic.py"
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=3.0)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--no-timing", action="store_true")
    args = parser.parse_args()

    torch.set_num_threads(1)
    args.out.mkdir(parents=True, exist_ok=True)
    training, validation = Dataset.load(args.labels).split()
    timed = {name: systems.build(name) for name in ([] if args.no_timing else TIMED)}
    frames = {name: systems.dynamics(atoms, 40) for name, atoms in timed.items()}
    rows = {}
    for name in args.variants:
        path = args.out / f"{name}.safetensors"
        if not path.exists():
            trained(name, training, args.minutes).save(path)
        rows[name] = errors(model := nnpot.load(path), validation.sample(4000))
        for system, atoms in timed.items():
            call = systems.through_ase(atoms, NNPotCalculator(model, device="cpu", compile="wait"))
            rows[name][f"{system}, ms"] = systems.milliseconds(call, frames[system], 3.0)
    print(pd.DataFrame.from_dict(rows, orient="index").round(2).to_string())


if __name__ == "__main__":
    main()
