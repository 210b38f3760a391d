"""Training by several processes, and the joined passes of a GPU, equal training by one.

``torchrun`` runs this file as the script of each process.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import nnpot
from labels import labelled
from nnpot.models.config import Architecture
from nnpot.models.network import Network
from nnpot.runtime import programs
from nnpot.runtime.engine import Engine
from nnpot.training import distill as job
from nnpot.training import loop
from nnpot.training.loop import Schedule, train
from nnpot.training.sampling import stages
from nnpot.training.sampling.labelling import label_conformers
from samples import assert_close, molecule

PAIRED = Schedule(steps=4, passes=3, difference_weight=(4.0, 4.0), compiled=False)


def teacher():
    engine = Engine(device="cpu", compile="never")
    engine.level_of_theory = "the bundled model"
    return engine


def trained_weights(folder, team=None, **options):
    """By plain descent, as SOAP's first bases are degenerate, and any rounding turns them."""
    data = label_conformers([molecule("O"), molecule("C")], teacher(), np.random.default_rng(0))
    shape = Architecture(elements=(1, 6, 8), features=16, hidden=16, moments=4, passed=4, head=8)
    network, schedule = Network(shape).double(), Schedule(**{**vars(PAIRED), **options})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "Soap", torch.optim.SGD)
        for until in (0.5, 1.0):
            train(network, data, schedule, until=until, checkpoint=folder / "own.pt", team=team)
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach()


def each_process(out):
    """Every process has a folder of its own, so any use of one by the second would show."""
    programs.CALLS_BEFORE_COMPILING = np.inf
    folder = out / os.environ["RANK"]
    folder.mkdir()
    team = job.Team.join(torch.device("cpu"))
    weights = trained_weights(folder, team)
    job.FINE_TUNING = Schedule(passes=1, learning_rate=1e-4)
    stages.OWN_MOLECULES = stages.OWN_MOLECULES[0], stages.Stage("explored", 0.1, 1)
    options = {"start": nnpot.load(), "device": "cpu"}
    budget = job.Budget(labels=50, minutes=0.005, compiled=False)
    model = job.distill([molecule("F")], teacher(), folder / "run", budget=budget, **options)
    with pytest.raises(nnpot.InputError, match="differs in its"):
        job.distill([molecule("O")], teacher(), folder / "run", budget=budget, **options)
    own = nnpot.train(labelled(["O"], 30), folder / "own", family="dtnn", epochs=8, device="cpu")
    embeddings = (own.network.embedding.detach() for own in (model, own.model))
    torch.save([weights, *embeddings], out / f"{team.rank}.pt")


def test_two_processes_equal_one_and_only_the_first_writes(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    command = [sys.executable, *launch.split(), __file__, tmp_path]
    subprocess.run(command, env={**os.environ, **loopback}, check=True, timeout=600)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert all(map(torch.equal, first, second))
    # Two processes round three passes up to four.
    assert_close(first[0], trained_weights(tmp_path, passes=4), 1e-10)
    assert (tmp_path / "0/run" / job.MODEL_FILE).is_file()
    assert list((tmp_path / "1").iterdir()) == []


def test_passes_in_one_call_equal_passes_in_turn(tmp_path_factory, monkeypatch):
    in_turn = trained_weights(tmp_path_factory.mktemp("turn"))
    monkeypatch.setattr(loop, "ONE_CALL_ON", ("cpu",))
    assert_close(trained_weights(tmp_path_factory.mktemp("joined")), in_turn, 1e-10)


if __name__ == "__main__":
    each_process(Path(sys.argv[1]))
