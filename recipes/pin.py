"""Record the results of new bundled weights in tests/data/pinned.json."""

import json
from pathlib import Path

from ase import Atoms

import nnpot
from nnpot_ase import NNPotCalculator

PINNED = Path(__file__).parents[1] / "tests/data/pinned.json"


def results(case, model):
    atoms = Atoms(case["symbols"], case["positions"], info={"charge": case["charge"]})
    atoms.calc = NNPotCalculator(model, device="cpu", dtype="float64", compile="never")
    return {
        "energy": atoms.get_potential_energy(),
        "energy_std": atoms.calc.results["energy_std"],
        "rings": nnpot.analyze(atoms, probes=[], model=model).rings.score.tolist(),
    }


if __name__ == "__main__":
    cases = json.loads(PINNED.read_text())
    lines = (json.dumps({**case, "bundled": results(case, None)}) for case in cases)
    PINNED.write_text("[\n" + ",\n".join(lines) + "\n]\n")
