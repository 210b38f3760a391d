"""The size of the report of a long trajectory, and the time to write it and to open it offline."""

import argparse
import io
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import mdtraj
import numpy as np
import torch
from PIL import Image
from playwright.sync_api import sync_playwright

import nnpot
import systems
from nnpot.chemistry.graph import Graph
from nnpot.reading.formats import plain_topology
from nnpot.report.page import render

MOST_MEGABYTES, MOST_SECONDS = 15, 3


def analysed(system, n_frames):
    """With all default probes. The frames are 1,000 steps of dynamics, over and over."""
    atoms = systems.build(system)
    frames = systems.dynamics(atoms, 1000)[np.arange(n_frames) * 7 % 1000]
    return nnpot.analyze(mdtraj.Trajectory(frames / 10, plain_topology(Graph.from_atoms(atoms))))


def opened(browser, folder, **options):
    """A new page with its 3D view drawn, its errors, and the seconds to its text and to that."""
    page, errors = browser.new_page(offline=True, **options), []
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.on("pageerror", errors.append)
    page.goto((folder / "report.html").resolve().as_uri())
    page.wait_for_selector("#stage[data-state=ready]")
    # Reading the canvas back waits for the drawing itself.
    milliseconds = page.evaluate("movie.viewer.pngURI(), performance.now()")
    painted = "performance.getEntriesByName('first-contentful-paint')[0].startTime"
    return page, errors, np.array([page.evaluate(painted), milliseconds]) / 1000


def measure(browser, folder, args):
    if not (folder / "analysis.json").exists():
        analysed(args.system, args.frames).save(folder)
    result, start = nnpot.load_analysis(folder), time.process_time()
    result.save(folder, overwrite=True)
    print(f"{len(result.frames):,} frames of {len(result.atoms)} atoms")
    print(f"writing the folder: {time.process_time() - start:.2f} s of processor time")
    start = time.process_time()
    render(result)
    print(f"  of which the page: {time.process_time() - start:.2f} s")
    tracemalloc.start()
    render(result)
    print(f"  and its peak of memory: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()

    megabytes, errors, times = (folder / "report.html").stat().st_size / 1e6, [], []
    for _ in range(args.rounds):
        page, found, seconds = opened(browser, folder)
        page.context.close()
        errors += found
        times.append(seconds)
    text, view = map(statistics.median, zip(*times, strict=True))
    print(f"report.html: {megabytes:.1f} MB; console errors: {errors or 'none'}")
    print(f"opening it in Chromium {browser.version}, the median of {args.rounds}:")
    print(f"  {text:.2f} s to the text, and {view:.2f} s to the 3D view with its surface")
    print(f"  each time to the 3D view: {np.round(times, 2)[:, 1]}")
    return megabytes < MOST_MEGABYTES and view < MOST_SECONDS and not errors


def picture(browser, folder, path):
    command = ["run", systems.SMILES["aspirin"], "--out", folder, "--overwrite"]
    subprocess.run([sys.executable, "-m", "nnpot", *command], check=True, stdout=subprocess.DEVNULL)
    view = {"viewport": {"width": 1100, "height": 720}, "device_scale_factor": 0.8}
    page, errors, _ = opened(browser, folder, **view)
    page.locator("tbody tr").nth(1).focus()
    bottom = page.evaluate("scrollTo(0, 0), stage.getBoundingClientRect().bottom") + 2
    shot = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": 1100, "height": bottom})
    Image.open(io.BytesIO(shot)).save(path, optimize=True)
    print(f"{path}: {path.stat().st_size / 1000:.0f} kB")
    return not errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--system", default="imatinib", help="a name, or SMILES")
    parser.add_argument("--frames", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder for the analysis, to use it again")
    parser.add_argument("--picture", type=Path, help="only save the top of aspirin's report here")
    parser.add_argument(
        "--browser", default=shutil.which("chromium-headless-shell") or shutil.which("chromium")
    )
    args = parser.parse_args()
    if args.browser is None:
        parser.error("Chromium was not found. Install it, or give its path with --browser.")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=args.browser, args=["--disable-lcd-text"]
        )
        if args.picture:
            passed = picture(browser, Path(temporary), args.picture)
        else:
            passed = measure(browser, args.keep or Path(temporary), args)
    sys.exit(0 if passed else "A limit was passed, or the page had errors.")


if __name__ == "__main__":
    main()
