"""Wall time of the README's command: with an empty cache, and again once it has compiled."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("smiles", nargs="?", default="CC(=O)Oc1ccccc1C(=O)O")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NNPOT_CACHE_DIR"] = folder
        for name in ("first", "second"):
            command = [sys.executable, "-m", "nnpot", "run", args.smiles, "--out", name]
            start = time.perf_counter()
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            print(f"{name} run: {time.perf_counter() - start:.1f} s")
            if name == "first":
                while not any(Path(folder).glob("[!.]*.pt2")) and time.perf_counter() - start < 600:
                    time.sleep(0.2)
                print(f"compiled after: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
