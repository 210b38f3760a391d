"""Train the network of the bundled model. Run it again to resume. `nnpot refit` comes next."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from rich.progress import Progress

from label import ELEMENTS
from nnpot.models.config import Architecture
from nnpot.training.dataset import Dataset
from nnpot.training.loop import Schedule, train
from nnpot.training.references import less_references, starting_point
from nnpot.training.teacher import AIMNet2

# An hour or more gains from larger and gentler steps than the defaults, which suit minutes.
LONG_RUN = {"passes": 4, "learning_rate": 2.5e-3, "weight_decay": 0.02, "energy_weight": (1.5, 7.0)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=Path, required=True, help="output of recipes/label.py")
    parser.add_argument("--out", type=Path, required=True, help="the model file")
    parser.add_argument("--minutes", type=float, required=True, help="processor time")
    args = parser.parse_args()

    torch.set_num_threads(1)
    shape = Architecture(elements=tuple(sorted(ELEMENTS)))
    data = Dataset.load(args.labels).split()[0]
    model = starting_point(shape, data, AIMNet2.level_of_theory)
    with Progress() as bar:
        task = bar.add_task("Training", total=1)
        done = train(
            model.network,
            less_references(data, model),
            Schedule(minutes=args.minutes, **LONG_RUN),
            checkpoint=args.out.with_suffix(".checkpoint"),
            on_step=lambda p: bar.update(task, completed=p.fraction, description=f"{p.loss:.3f}"),
        )
    description = (
        f"Closed-shell organic chemistry, after {done.structures / len(data):.1f} passes over "
        f"{len(data):,} structures labelled by AIMNet2 (Anstine, Zubatyuk and Isayev; MIT)"
    )
    replace(model, description=description).save(args.out)


if __name__ == "__main__":
    main()
