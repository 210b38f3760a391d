"""`analyze`, `rank` and labelling give the same results on a pool, on a cluster, and alone."""

import os
import pickle
import signal
import socket
from functools import partial

import ase.io
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from rdkit import Chem

import nnpot
from nnpot.external.lookup import find_external
from nnpot.reading import formats
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.training.dataset import Dataset
from nnpot.training.sampling.labelling import label_conformers
from nnpot.training.sampling.shards import Sampler, Shards
from nnpot.workers import cluster, pool, sharing
from nnpot.workers.sharing import Workers
from samples import PEPTIDE, assert_close, molecule


@pytest.fixture(scope="module", autouse=True)
def no_compiler():
    """Workers are new processes, which the session's settings do not reach."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXX", "no-such-compiler")
        yield


@pytest.fixture(scope="module")
def client(no_compiler):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as started,
        Client(started, set_as_default=False) as connected,
    ):
        yield connected


def analysis(folder, scheduler, advance):
    frames = [molecule("c1c[nH]cn1", 0.02, seed) for seed in range(2)] * 8
    progress = lambda *_: advance()  # noqa: E731
    result = nnpot.analyze(
        frames, probes=["proton", "acceptor", "charge"], scheduler=scheduler, progress=progress
    )
    return [result.rings, result.sites, result.frames, result.relevance, pd.DataFrame(result.notes)]


def ranking(folder, scheduler, advance):
    ase.io.write(folder / "thiophene.xyz", molecule("c1ccsc1"))
    (folder / "pyrrole.sdf").write_text(Chem.MolToMolBlock(Chem.MolFromSmiles("c1cc[nH]c1")))
    listed = ["c1ccccc1", "c1ccoc1", "[SiH4]", folder / "thiophene.xyz", folder / "pyrrole.sdf"]
    listed += ["absent.xyz", *["c1ccncc1", "O"] * 2]
    return [nnpot.rank(listed, scheduler=scheduler, progress=lambda *_: advance())]


def labelling(folder, scheduler, advance):
    teacher = Engine(device="cpu", compile="never")
    sampler = Sampler(partial(label_conformers, [molecule("F")], teacher))
    with Workers(scheduler) as workers:
        Shards(folder, 0, 7).fill(900, lambda: sampler, workers, lambda _: advance())
    data, names = Dataset.load(folder), sorted(path.name for path in folder.iterdir())
    return [*map(pd.DataFrame, (names, data.batch.positions, data.labels.energy))]


@pytest.mark.parametrize("job", [analysis, ranking, labelling])
def test_a_pool_and_a_cluster_that_loses_a_worker_equal_one_process(
    job, client, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr(formats, "CHUNK", 2)
    run = lambda *arguments: job(tmp_path_factory.mktemp("job"), *arguments)  # noqa: E731
    alone = run(None, lambda: None)

    victim, calls = min(client.run(os.getpid).values()), iter(range(10**6))
    clustered = run(
        client.scheduler.address, lambda: next(calls) == 2 and os.kill(victim, signal.SIGKILL)
    )
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()

    sent, sender = [], pool.Pool.sender
    monkeypatch.setattr(pool.Pool, "sender", lambda *both: sent.append(1) or sender(*both))
    monkeypatch.setattr(sharing, "_worth_starting", lambda *_: 2)
    monkeypatch.setattr(sharing, "START_UP", 0.0)
    monkeypatch.setattr(sharing, "WARM_UP", 0.0)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(sharing._log, "warning", pytest.fail)
    pooled = run(None, lambda: None)
    assert sent

    for expected, *others in zip(alone, clustered, pooled, strict=True):
        for found in others:
            own = [table.drop(columns="name", errors="ignore") for table in (found, expected)]
            pd.testing.assert_frame_equal(*own, rtol=0, atol=1e-6)


def test_surroundings_reach_a_cluster(client):
    options = {"select": "resid 1", "around": 2.5, "stride": 10, "probes": [], **PEPTIDE}
    alone, shared = (
        nnpot.analyze(**options, scheduler=address) for address in (None, client.scheduler.address)
    )
    assert_close(shared.relevance, alone.relevance, 1e-6)
    assert shared.notes == alone.notes


def test_a_task_on_a_cluster_starts_no_pool_and_its_errors_keep_their_words(client):
    def allowed(_):
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("OMP_NUM_THREADS")
            return pool.allowed_processes()

    class Absent:
        def __reduce__(self):
            return __import__, ("a_module_that_workers_lack",)

    with Workers(client.scheduler.address) as workers:
        assert list(workers.map(allowed, [0])) == [1]
        with pytest.raises(nnpot.InputError, match=r"^There is no file absent\.xyz"):
            list(workers.map(nnpot.analyze, ["absent.xyz"]))
        with pytest.raises(nnpot.InputError, match=r"cannot load the model.*workers_lack"):
            list(workers.map(Absent(), [0]))


@pytest.mark.parametrize("command", ["analyze", "rank", "distill --teacher xtb"])
def test_a_scheduler_that_does_not_answer(nnpot, command, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_WITHIN", 0.1)
    monkeypatch.setattr("nnpot.training.sampling.stages.prepare", lambda *_: None)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*reserved.getsockname())
        status, _, errors = nnpot(*command.split(), "O", "--out", "a", "--scheduler", address)
    assert status == 2
    assert f"No Dask scheduler answers at {address}" in errors


def test_an_empty_address_starts_no_cluster():
    with pytest.raises(nnpot.InputError, match="Give its address"):
        nnpot.rank(["O"], scheduler="")


def test_xtb_can_be_sent_after_it_has_run():
    teacher, batch = find_external("xtb"), Batch.from_atoms([molecule("[OH-]")])
    energy = teacher(batch).energy
    assert np.isfinite(energy).all()
    assert_close(pickle.loads(pickle.dumps(teacher))(batch).energy, energy, 1e-6)
