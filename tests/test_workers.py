"""The ordered map, and the life of its processes. Jobs here are toys that import no torch."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import psutil
import pytest
import torch
from ase.calculators.orca import ORCA, OrcaProfile

from nnpot import InputError
from nnpot.external.calculators import CalculatorModel
from nnpot.workers import pool, sharing
from nnpot.workers.sharing import Workers

SCRIPT = """
import os, sys, time
from nnpot.workers import sharing

sharing.START_UP, sharing.WARM_UP, sharing.usable_cores = 1e-9, 0, lambda: 2
print("started", flush=True)

def job(item):
    time.sleep(600 * (item > 4))
    return os.getpid()

with sharing.Workers() as workers:
    for pid in workers.map(job, range(int(sys.argv[1]))):
        print(pid, flush=True)
"""


@pytest.fixture
def eager(monkeypatch):
    """Two cores, and workers that cost nothing to start."""
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(sharing, "usable_cores", lambda: 2)
    monkeypatch.setattr(sharing, "START_UP", 1e-9)
    monkeypatch.setattr(sharing, "WARM_UP", 0.0)


def test_results_come_in_order_from_single_threads_that_listen_on_no_port(eager):
    read = itertools.count()
    with Workers() as workers:
        results = workers.map(lambda n: (n, os.getpid(), os.getenv("OMP_NUM_THREADS")), read)
        numbers, pids, threads = zip(*itertools.islice(results, 50), strict=True)
        started = [psutil.Process(pid) for pid in set(pids[1:])]
        assert not any(process.net_connections() for process in started)
    assert numbers == tuple(range(50))
    assert (os.getpid() in pids[1:], set(threads[1:])) == (False, {"1"})
    assert next(read) <= 50 + 2 * sharing.QUEUED_PER_WORKER
    assert not any(process.is_running() for process in started)


@pytest.mark.parametrize(
    ("seconds", "n_items", "shared"),
    [(0.1, 90, False), (0.1, 200, True), (60, 2, False), (60, 3, True), (1e-4, 10**5, False)],
)
def test_workers_start_only_for_work_that_repays_them(monkeypatch, seconds, n_items, shared):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(sharing, "usable_cores", lambda: 2)
    # The first item also loads code, which must not be taken for the cost of the others.
    times = itertools.chain([seconds + 1.5], itertools.repeat(seconds))
    monkeypatch.setattr(sharing, "_timed", lambda job, item: (job(item), next(times)))
    with Workers() as workers:
        pids = set(workers.map(lambda _: os.getpid(), range(n_items)))
    assert (pids != {os.getpid()}) == shared


def test_the_limits_on_cores(monkeypatch):
    assert pool.allowed_processes() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
    assert pool.allowed_processes() == 3
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0}, raising=False)
    assert pool.usable_cores() == 1
    monkeypatch.setattr(multiprocessing, "parent_process", multiprocessing.current_process)
    assert pool.allowed_processes() == 1


def test_a_workers_error_keeps_its_message(eager):
    def job(item):
        if item == 3:
            raise InputError("Atom 3 is Xe.")

    with Workers() as workers, pytest.raises(InputError, match=r"^Atom 3 is Xe\.$"):
        list(workers.map(job, range(9)))


def test_what_a_dead_worker_leaves_is_done_here(eager, caplog):
    parent = os.getpid()

    def job(item):
        if item == 5 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return item

    with Workers() as workers:
        assert list(workers.map(job, range(30))) == list(range(30))
    assert "A worker failed" in caplog.text


@pytest.mark.parametrize(
    "model",
    [
        threading.Lock(),
        SimpleNamespace(device=torch.device("cuda", 0)),
        CalculatorModel(ORCA(profile=OrcaProfile("orca"))),
    ],
    ids=["no pickle", "GPU", "files"],
)
def test_some_models_stay_here(eager, model):
    with Workers() as workers:
        assert set(workers.map(lambda _: model and os.getpid(), range(9))) == {os.getpid()}


def start_script(folder, n_items):
    (folder / "script.py").write_text(SCRIPT)
    return subprocess.Popen(
        [sys.executable, folder / "script.py", str(n_items)],
        env={**os.environ, "OMP_NUM_THREADS": "2"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    printed, errors = start_script(tmp_path, 5).communicate(timeout=120)
    first, *pids = printed.split()
    assert (first, len(pids), errors) == ("started", 5, "")
    assert pids[0] not in pids[1:]


@pytest.mark.parametrize("how", ["Ctrl-C", "kill"])
def test_no_worker_outlives_the_script(tmp_path, how):
    script = start_script(tmp_path, 9)
    pids = [script.stdout.readline() for _ in range(6)][2:]
    started = [psutil.Process(int(pid)) for pid in pids]
    if how == "kill":
        script.kill()
    else:
        os.killpg(script.pid, signal.SIGINT)
    # Workers hold the script's pipes, which therefore close only when all of them have ended.
    script.communicate(timeout=120)
    assert script.returncode != 0
    assert all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in started)
