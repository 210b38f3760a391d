"""`nnpot.md` when it is killed, runs out of disk or blows up, and when it is resumed."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import ase.io
import mdtraj
import numpy as np
import pandas as pd
import pytest
from ase import Atoms
from ase.build import bulk
from filelock import FileLock

import nnpot as package
from nnpot import InputError, SimulationError, md
from nnpot.simulation import folder, loop
from nnpot.simulation.settings import FORMATS
from samples import assert_close, positions_of
from toys import Cliff, Springs, argon

pytestmark = pytest.mark.usefixtures("engine")
ENGINES = pytest.mark.parametrize("name", ["openmm", "ase"])
TRIANGLE = Atoms("C3", [(0, 0, 0), (1, 0, 0), (0.5, 0.87, 0)], info={"charge": 0})


@ENGINES
@pytest.mark.parametrize("ending", FORMATS)
def test_a_resumed_run_is_the_unbroken_one(name, ending, tmp_path, monkeypatch):
    """Pitfall 17. It dies in mid-frame, some frames after its last checkpoint."""
    options = {"engine": name, "format": ending, "ensemble": "nve", "save_every_fs": 5}
    whole = md("CO", out=tmp_path / "whole", duration_ps=0.06, **options)
    md("CO", out=tmp_path / "broken", duration_ps=0.022, **options)
    early = (tmp_path / "broken" / folder.CHECKPOINT).read_bytes()
    run = md(out=tmp_path / "broken", resume=True, duration_ps=0.04)
    (tmp_path / "broken" / folder.CHECKPOINT).write_bytes(early)
    for path in (run.trajectory, tmp_path / "broken/log.csv"):
        path.write_bytes(path.read_bytes()[:-9])
    run = md("CO", out=tmp_path / "broken", resume=True, duration_ps=0.06, **options)
    assert run.log.step.tolist() == whole.log.step.tolist() == list(range(5, 61, 5))
    assert_close(positions_of(run), positions_of(whole), 0.011 if ending == "xtc" else 1e-4)
    assert np.isnan(md(out=tmp_path / "broken", resume=True).ns_per_day)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_leaves_a_readable_trajectory_that_resumes(number, tmp_path):
    command = [sys.executable, "-m", "nnpot", "md", "O", "--time", "1000", "--save-every", "10"]
    job = subprocess.Popen([*command, "--out", tmp_path], stderr=subprocess.PIPE, text=True)
    log = tmp_path / "log.csv"
    while job.poll() is None and not (log.exists() and log.stat().st_size > 1000):
        time.sleep(0.01)
    job.send_signal(number)
    assert ("--resume" in job.communicate()[1]) == (number == signal.SIGINT)
    n_frames = len(mdtraj.load(tmp_path / "trajectory.dcd", top=tmp_path / "topology.pdb"))
    if number == signal.SIGINT:
        assert folder.load(tmp_path)[2].step // 10 == n_frames
    run = md(out=tmp_path, resume=True, duration_ps=(n_frames + 3) / 100)
    assert run.log.step.tolist() == [10 * k for k in range(1, n_frames + 4)]
    assert len(positions_of(run)) == n_frames + 3


@pytest.mark.parametrize("ending", FORMATS)
def test_a_full_disk_leaves_whole_frames(ending, tmp_path):
    options = {"model": argon(), "charge": 0, "format": ending, "save_every_fs": 1}
    solid = bulk("Ar", "fcc", a=5.3, cubic=True).repeat(2)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (6000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            md(solid, out=tmp_path, duration_ps=0.05, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    run = package.Run(tmp_path / f"trajectory.{ending}", tmp_path / "topology.pdb", None, 0, [])
    assert 0 < len(positions_of(run)) == len(pd.read_csv(tmp_path / "log.csv")) < 50
    assert len(positions_of(md(out=tmp_path, resume=True, model=argon()))) == 50


@ENGINES
def test_a_blow_up_names_the_step_and_the_atom_and_keeps_a_frame(name, tmp_path, monkeypatch):
    """Pitfall 31. In bursts it stops where it does step by step."""
    messages = []
    for longest in (1, 50):
        monkeypatch.setattr(loop, "LONGEST_BURST", longest)
        with pytest.raises(SimulationError, match=r"blew up at step \d+: atom 2 \(C\)") as error:
            md(
                TRIANGLE,
                out=tmp_path,
                overwrite=True,
                engine=name,
                model=Cliff(),
                ensemble="nve",
                temperature_k=900,
            )
        messages.append(str(error.value))
    assert messages[0] == messages[1]
    assert ase.io.read(tmp_path / "last_good.extxyz").get_all_distances().max() < 1.3


def test_a_folder_of_format_1_resumes(tmp_path):
    shutil.copytree(Path(__file__).with_name("data") / "md_format1", tmp_path / "run")
    run = md(out=tmp_path / "run", resume=True, model=Springs(), duration_ps=0.02)
    assert run.log.step.tolist() == [5, 10, 15, 20]
    assert np.ptp(run.log.total_energy) < 2e-3


def test_nothing_is_lost_to_a_careless_command(tmp_path, untrained):
    md("O", out=tmp_path, duration_ps=0.01, temperature_k=350)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for source, options, message in [
        ("O", {}, "already holds"),
        ("[Xe]", {"overwrite": True}, "not trained on"),
        (tmp_path / "topology.pdb", {"overwrite": True}, "its own input"),
        ("N", {"resume": True}, "has source 'O'"),
        (None, {"resume": True, "temperature_k": 300}, "has temperature_k 350"),
        (None, {"resume": True, "duration_ps": 0.005}, "longer duration"),
        (None, {"resume": True, "model": untrained}, "no other model"),
        (None, {"resume": True, "overwrite": True}, "Choose one"),
    ]:
        with pytest.raises(InputError, match=message):
            md(source, out=tmp_path, **options)
    with FileLock(tmp_path / "restart/lock"), pytest.raises(InputError, match="Another run"):
        md(out=tmp_path, resume=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before

    pd.read_csv(tmp_path / "log.csv").assign(mine=1 / 3).to_csv(tmp_path / "log.csv")
    with pytest.raises(InputError, match="changed since the checkpoint"):
        md(out=tmp_path, resume=True)
    (tmp_path / "md.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="newer nnpot"):
        md(out=tmp_path, resume=True)
    (tmp_path / folder.CHECKPOINT).unlink()
    with pytest.raises(InputError, match="already holds"):
        md("O", out=tmp_path, resume=True)
