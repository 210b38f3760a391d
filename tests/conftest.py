"""Models, structures and a private cache for all tests."""

import os
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import settings

import nnpot
from mm import TORCHFORCE
from nnpot.cli.main import main
from nnpot.models.config import Architecture
from nnpot.models.network import Network
from nnpot.runtime import programs
from nnpot.runtime.engine import Engine

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def session_settings(tmp_path_factory):
    """No test starts a compiler by the way, or touches the user's cache unless it is named."""
    with pytest.MonkeyPatch.context() as patch:
        folder = os.environ.get("NNPOT_CACHE_DIR") or str(tmp_path_factory.mktemp("cache"))
        patch.setenv("NNPOT_CACHE_DIR", folder)
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("OPENMM_CPU_THREADS", "1")
        patch.setattr(programs, "CALLS_BEFORE_COMPILING", np.inf)
        torch.set_num_threads(1)
        yield


@pytest.fixture(scope="session")
def trained():
    return nnpot.load()


@pytest.fixture(scope="session")
def untrained(trained):
    return replace(trained, network=Network(Architecture(elements=trained.elements), seed=7))


@pytest.fixture(scope="session", params=["trained", "untrained"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def engine(session_settings):
    """The bundled model, compiled where that is possible."""
    return Engine(device="cpu", compile="wait")


@pytest.fixture(params=["python", pytest.param("torch", marks=TORCHFORCE)])
def bridge(request):
    return request.param


@pytest.fixture(name="nnpot")
def command_line(monkeypatch, capsys, tmp_path):
    """Run a command in an empty folder, and return its status and what it printed."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["nnpot", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return call
