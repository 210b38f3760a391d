"""Other people's models beside nnpot's, through `md` and the probes, on one thread."""

import argparse
import os
import tempfile
import time

os.environ["OMP_NUM_THREADS"] = "1"

import pandas as pd

import nnpot
import systems
from nnpot.external.lookup import open_engine
from nnpot.progress import NS_PER_DAY
from nnpot.runtime.engine import Engine

PROBES = ["proton", "electrophile", "donor", "acceptor"]


def timings(model):
    """On aspirin."""
    atoms, row = systems.build("aspirin"), {}
    for engine in ("openmm", "ase"):
        with tempfile.TemporaryDirectory() as folder:
            run = nnpot.md(atoms, out=folder, engine=engine, model=model, duration_ps=0.3)
        row[f"{engine}, ms a step"] = 1000 * NS_PER_DAY / run.ns_per_day
    start = time.perf_counter()
    nnpot.analyze(atoms, probes=PROBES, model=model)
    return row | {"four probes, s": time.perf_counter() - start}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["aimnet2", "xtb"], help="as in `nnpot md`")
    args = parser.parse_args()
    models = {"nnpot": Engine(compile="wait").model}
    models |= {model.name: model for model in map(open_engine, args.models)}
    rows = {name: timings(model) for name, model in models.items()}
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())


if __name__ == "__main__":
    main()
