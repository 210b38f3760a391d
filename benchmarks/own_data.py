"""What training on a small set gives: fine-tuning, both uncertainties, and speed beside PaiNN.

Everything runs on one thread, and minutes are processor time.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
from scipy.stats import mannwhitneyu

import nnpot
import painn
from nnpot.runtime.engine import Engine
from nnpot.training.own import settings
from nnpot.training.predictions import predict

# The compiler's time is not counted, so even the shortest run takes its code.
settings.WORTH_COMPILING = 0.0


def train(data, **options):
    with tempfile.TemporaryDirectory() as out:
        return nnpot.train(data, out, device="cpu", **options)


def split(data, name):
    return data.select(np.flatnonzero(data.columns["split"] == name))


def fine_tuning(folder, minutes=2.0):
    """100 aspirin frames, and 50 to validate on."""
    for start in (None, "bundled"):
        errors = train(folder / "rmd17_aspirin.npz", start=start, size=100, minutes=minutes).errors
        energy, forces = 1000 * errors["mae"][["energy", "forces"]]
        print(f"From {start or 'random'} weights: {energy:.1f} meV, {forces:.1f} meV/Å")


def heat(folder, minutes=2.0):
    """3BPA's mixed frames run in thirds from 300 to 1200 K. Those also trained on are left out."""
    data = nnpot.read_data(folder / "3bpa.npz")
    cool, mixed = split(data, "train_300K"), split(data, "train_mixedT")
    table = nnpot.evaluate(mixed, train(cool, test=0, minutes=minutes).model).structures
    third, is_new = 3 * table.index // len(table), ~table["energy"].isin(cool.labels.energy)
    coolest, hottest = (table[is_new & (third == k)] for k in (0, 2))
    for name in ("forces_std", "energy_std"):
        area = mannwhitneyu(hottest[name], coolest[name]).statistic / (len(hottest) * len(coolest))
        print(f"AUROC of {name}, {len(hottest)} hot against {len(coolest)} cool frames: {area:.3f}")
    for name, part in {"Cool": coolest, "Hot": hottest}.items():
        error, spread = 1000 * part[["force_mae", "forces_std"]].mean()
        print(f"{name} frames: force MAE {error:.0f} meV/Å, forces_std {spread:.0f}")


def noise(folder, minutes=2.0):
    """Gaussian noise on ethanol's labels, three times as much on C and O as on H."""
    data, rng = nnpot.read_data(folder / "rmd17_ethanol.npz"), np.random.default_rng(0)
    added = np.where(data.batch.numbers == 1, 0.04, 0.12)
    noisy = data.relabelled(
        energy=rng.normal(data.labels.energy, 0.03),
        forces=rng.normal(data.labels.forces, added[:, None]),
    )
    result, test = train(noisy, noise=True, minutes=minutes), split(data, "test")
    last = predict(Engine(result.model), test).last
    found, is_hydrogen = result.model.label_variance("force", last), test.batch.numbers == 1
    rows = {
        "energies": (0.03, (result.evaluation.structures["energy_noise"] ** 2).mean()),
        "forces on H": (0.04, found[is_hydrogen].mean()),
        "forces on C and O": (0.12, found[~is_hydrogen].mean()),
    }
    for name, (deviation, variance) in rows.items():
        print(
            f"Noise in {name}: added {deviation}, learned {variance**0.5:.4f}; "
            f"the variance is off by {variance / deviation**2 - 1:+.0%}"
        )


def race(folder, minutes=8.0):
    """Aspirin. nnpot's time doubles until it has the force error that PaiNN ends with."""
    data = nnpot.read_data(folder / "rmd17_aspirin.npz")
    target = painn.force_error(
        split(data, "train").select(np.arange(950)), split(data, "test"), minutes
    )
    print(f"PaiNN, {minutes:.2f} minutes: {1000 * target:.1f} meV/Å", flush=True)
    for share in 0.5 ** np.arange(6, -1, -1):
        start = time.process_time()
        error = train(data, minutes=share * minutes).errors["mae"]["forces"]
        took = (time.process_time() - start) / 60
        print(f"nnpot, {took:.2f} minutes in all: {1000 * error:.1f} meV/Å", flush=True)
        if error <= target:
            return print(f"That is {minutes / took:.1f} times sooner.")


def main():
    parts = {part.__name__: part for part in (fine_tuning, heat, noise, race)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public sets")
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    parser.add_argument("--minutes", type=float, help="of each training, in place of its own")
    args = parser.parse_args()
    for name in args.parts or parts:
        parts[name](args.data, *[args.minutes] * bool(args.minutes))


if __name__ == "__main__":
    main()
