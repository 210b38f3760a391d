"""The commands as other programs meet them: JSON, exit statuses and Ctrl-C."""

import json
import sys

import ase.io
import pandas as pd
import pytest

from labels import labelled
from nnpot.analysis import ranking, run
from samples import assert_close

pytestmark = pytest.mark.usefixtures("engine")


def parsed(nnpot, *arguments):
    status, printed, _ = nnpot(*arguments, "--json")
    assert status == 0
    return json.loads(printed, parse_constant=pytest.fail)


def test_json_holds_what_the_files_do(nnpot):
    document = parsed(nnpot, "run", "c1ccoc1", "--time", 0.05, "--probes", "charge", "--out", "a")
    for name in ("rings", "sites"):
        table = pd.read_csv(f"a/{name}.csv")
        assert list(document[name][0]) == list(table.columns)
        assert_close([row["score"] for row in document[name]], table["score"], 1e-6)
    assert parsed(nnpot, "analyze", "O", "--probes", "none", "--out", "b")["rings"] == []
    ranked = parsed(nnpot, "rank", "c1ccoc1", "CC", "--out", "c")["ranking"]
    assert [row["rank"] for row in ranked] == [1, None]
    simulated = parsed(nnpot, "md", "O", "--time", 0.01, "--save-every", 5, "--out", "d")
    assert simulated["log"][-1]["time_ps"] == 0.01


def test_json_of_training(nnpot):
    ase.io.write("dft.xyz", labelled(["O"], 30))
    assert "detected" in parsed(nnpot, "train", "dft.xyz", "--check")["notes"][0]
    trained = parsed(nnpot, "train", "dft.xyz", "--family", "coulomb-kernel", "--out", "a")
    model = ("--model", trained["models"][0])
    assert parsed(nnpot, "info", *model)["architecture"]["family"] == "coulomb-kernel"
    assert parsed(nnpot, "evaluate", "dft.xyz", *model)["errors"][0]["quantity"] == "energy"


def test_info_says_what_would_be_faster(nnpot, monkeypatch):
    monkeypatch.setenv("CXX", "absent")
    assert "C++ compiler" in parsed(nnpot, "info")["faster"][0]


def stop_after(monkeypatch, module, name, n_calls):
    """Ctrl-C comes during a later call of the function."""
    function, calls = getattr(module, name), iter(range(sys.maxsize))

    def stopping(*arguments, **options):
        if next(calls) == n_calls:
            raise KeyboardInterrupt
        return function(*arguments, **options)

    monkeypatch.setattr(module, name, stopping)


def test_a_stopped_run_leaves_frames_that_can_be_analysed(nnpot, monkeypatch):
    stop_after(monkeypatch, run, "write_extxyz", 3)
    status, _, message = nnpot("run", "O", "--out", "a")
    assert status == 130
    assert nnpot("analyze", message.split()[-1].rstrip("."), "--out", "a")[0] == 0
    assert len(pd.read_csv("a/frames.csv")) == 3


def test_a_stopped_ranking_keeps_the_molecules_so_far(nnpot, monkeypatch):
    stop_after(monkeypatch, ranking, "_rows", 2)
    status, _, message = nnpot("rank", "c1ccoc1", "c1ccsc1", "c1ccccc1", "--out", "a")
    assert (status, "unfinished1.csv" in message) == (130, True)
    assert sorted(pd.read_csv("a/unfinished1.csv")["entry"]) == [0, 1]
