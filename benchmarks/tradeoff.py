"""Plot error against step time, from the table of `speed.py --csv`."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from accuracy import reference_errors
from nnpot.runtime.engine import Engine

SETS = {"Hutchison, neutral": "Conformers of drugs", "torsions59, neutral": "Torsion scans"}
# On the same rows, by an earlier evaluation; GFN2-xTB's conformer figure includes the ions.
PEERS = {
    "ANI-2x, eight members": (0.90, 0.82),
    "GFN2-xTB": (0.83, 1.00),
    "AIMNet2": (0.62, 0.48),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of reference data sets")
    parser.add_argument("--times", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="an .svg or .png file")
    args = parser.parse_args()
    times = pd.read_csv(args.times, index_col=0)["imatinib, 68"]
    own = reference_errors(Engine(compile="wait"), args.data).loc[list(SETS), "MAE, kcal/mol"]

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "nnpot", "font.size": 10})
    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    for column, (panel, title) in enumerate(zip(panels, SETS.values(), strict=True)):
        for name, errors in {"nnpot": own.tolist(), **PEERS}.items():
            point, colour = (times[name], errors[column]), "#1565c0" if name == "nnpot" else "#555"
            panel.plot(*point, "o", color=colour)
            label = {"xytext": (0, 7), "textcoords": "offset points", "ha": "center"}
            panel.annotate(name.partition(",")[0], point, color=colour, **label)
        panel.set(title=title, xscale="log", xlim=(1, 400), ylim=(0, 1.2))
        panel.set_xticks([1, 10, 100], ["1", "10", "100"])
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Mean absolute error, kcal/mol")
    figure.supxlabel("Milliseconds for one force call on imatinib, one thread", size=10)
    figure.savefig(args.out, metadata={"Date": None})


if __name__ == "__main__":
    main()
