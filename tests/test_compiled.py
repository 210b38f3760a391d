"""The compiled path against the plain one, and the cache."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from ase import Atoms
from filelock import FileLock

from nnpot.analysis.relevance import energy_relevance, propagate
from nnpot.runtime import build, programs
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.runtime.forces import evaluate, evaluate_strained
from nnpot_ase import NNPotCalculator
from samples import ASPIRIN, assert_close, molecule, water_cell

pytestmark = pytest.mark.compiler
needs_compiler = pytest.mark.skipif(not programs.find_compiler(), reason="no C++ compiler")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NNPOT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(programs, "CALLS_BEFORE_COMPILING", 3)
    programs.say_once.cache_clear()
    return tmp_path / "cache"


@pytest.fixture
def no_compiling(engine, monkeypatch):
    monkeypatch.setattr(programs.Program, "_start", lambda self: pytest.fail("compiled again"))


def assert_same(fast, plain):
    assert_close(fast.energy, plain.energy, 1e-4)
    assert_close(fast.forces, plain.forces, 2e-4)
    assert_close(fast.charges, plain.charges, 1e-5)
    assert_close(fast.last, plain.last, 1e-4)


@needs_compiler
def test_one_program_serves_every_size_and_set_of_weights(model, no_compiling):
    """Pitfalls 22, 23 and 25."""
    fast = Engine(model, device="cpu", compile="wait")
    plain = Engine(model, device="cpu", dtype="float64", compile="never")
    assert fast.compiled
    structures = [molecule("C" * n + end) for n in range(1, 8) for end in ("", "[NH3+]", "[O-]")]
    structures += [Atoms("F", info={"charge": -1}), molecule("Cl"), water_cell()]
    for batch in [*([atoms] for atoms in structures), structures]:
        assert_same(fast(Batch.from_atoms(batch)), plain(Batch.from_atoms(batch)))


@needs_compiler
@pytest.mark.parametrize("smiles", [ASPIRIN, "CCCCCCCCCC"])
def test_later_calls_agree_as_the_pairs_change(engine, no_compiling, smiles):
    """Pitfalls 22 and 25."""
    batch, plain = Batch.from_atoms([molecule(smiles)]), Engine(device="cpu", compile="never")
    binding = engine.bind(batch)
    for call in range(1, 51):
        positions = batch.positions * (0.9 + 0.005 * call)
        result = binding(positions, hidden=True)
        if call in (1, 2, 50):
            assert_same(result, plain(batch.moved(positions)))


@needs_compiler
@pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="no AVX")
def test_the_code_is_vectorised(engine):
    """PyTorch gives up vectors without a word when its trial build fails."""
    with zipfile.ZipFile(engine.function(evaluate).program.path) as package:
        sources = [package.read(name) for name in package.namelist() if name.endswith(".cpp")]
    assert any(b"at::vec::Vectorized" in source for source in sources)


@needs_compiler
def test_threads_give_the_bits_of_one_thread(engine):
    """With a total charge, whose shares are sums that threads add to in any order."""
    atoms = water_cell(np.eye(3) * 12.6, per_side=4)[:-1]
    atoms.info["charge"] = -1
    batch = Batch.from_atoms([atoms])
    alone = engine(batch)
    torch.set_num_threads(2)
    try:
        shared = [engine(batch) for _ in range(3)]
    finally:
        torch.set_num_threads(1)
    assert engine.function(evaluate, threaded=True).runner is not None
    for result in shared:
        assert_close(result.forces, alone.forces, 0)


@needs_compiler
def test_compiled_stress():
    atoms = water_cell()
    fast, plain = (NNPotCalculator(device="cpu", compile=mode) for mode in ("wait", "never"))
    assert_close(fast.get_stress(atoms), plain.get_stress(atoms), 1e-6)
    assert fast.engine.function(evaluate_strained).runner is not None


@needs_compiler
def test_calls_go_on_while_it_compiles_and_then_change_over(engine, empty_cache, monkeypatch):
    started = []
    monkeypatch.setattr(programs.Program, "_start", lambda self: started.append(self))
    late, batch = Engine(device="cpu"), Batch.from_atoms([molecule("O")])
    first = late(batch)
    assert not started
    for _ in range(5):
        late(batch)
    assert len(started) == 1
    assert not late.compiled
    empty_cache.mkdir()
    shutil.copy(engine.function(evaluate).program.path, started[0].path)
    assert_same(late(batch), first)
    assert late.compiled


@needs_compiler
@pytest.mark.parametrize("damage", ["truncate", "flip"])
def test_a_damaged_cache_entry_is_discarded(engine, empty_cache, damage):
    data = bytearray(engine.function(evaluate).program.path.read_bytes())
    if damage == "flip":
        data[len(data) // 2] ^= 0xFF
    path = Engine(device="cpu").function(evaluate).program.path
    empty_cache.mkdir()
    path.write_bytes(data[: len(data) // 2] if damage == "truncate" else data)
    assert not Engine(device="cpu").compiled
    assert not path.exists()


@needs_compiler
def test_a_killed_process_leaves_no_temporary_files(engine, tmp_path):
    script = "import os, nnpot_ase; os._exit(7 * nnpot_ase.NNPotCalculator().engine.compiled)"
    environment = {**os.environ, "TMPDIR": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 7
    assert list(tmp_path.iterdir()) == []


def test_without_a_compiler_it_runs_and_says_so_once(empty_cache, monkeypatch, caplog):
    monkeypatch.setenv("CXX", "no-such-compiler")
    batch = Batch.from_atoms([molecule("O")])
    with caplog.at_level(logging.WARNING, "nnpot"):
        for mode in ("auto", "wait", "auto"):
            energies = [Engine(device="cpu", compile=mode)(batch).energy for _ in range(4)]
            assert np.isfinite(energies).all()
    assert len(caplog.messages) == 1
    assert "No C++ compiler" in caplog.text


def test_a_cache_that_cannot_be_written_is_no_obstacle(empty_cache, monkeypatch, caplog):
    monkeypatch.setenv("CXX", sys.executable)
    empty_cache.write_text("a file where the folder should be")
    slow = Engine(device="cpu", compile="wait")
    assert np.isfinite(slow(Batch.from_atoms([molecule("O")])).energy).all()
    assert "NNPOT_CACHE_DIR" in caplog.text


def test_a_failed_build_leaves_its_reason_and_is_not_retried_at_once(
    empty_cache, monkeypatch, caplog
):
    program = Engine(device="cpu").function(evaluate).program
    empty_cache.mkdir()
    # It expects a process of its own, and points these at a folder that it then deletes.
    monkeypatch.setattr(tempfile, "tempdir", tempfile.tempdir)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(empty_cache))
    with pytest.raises(KeyError):
        build.main("{}", str(program.path))
    assert "KeyError" in program.path.with_suffix(".log").read_text()
    monkeypatch.setattr(programs.Program, "_start", lambda self: pytest.fail("retried"))
    program.request()
    assert str(program.path.with_suffix(".log")) in caplog.text
    assert not program.path.exists()


def test_only_one_process_compiles(tmp_path):
    path = tmp_path / "program.pt2"
    # The description is invalid, so a process that got as far as compiling would fail.
    command = [sys.executable, "-m", "nnpot.runtime.build", "{}", path]
    with FileLock(path.with_suffix(".lock")):
        assert [subprocess.run(command).returncode for _ in range(2)] == [0, 0]
    assert not path.exists()


def test_the_cache_key_covers_shape_physics_and_precision():
    program = Engine(device="cpu", compile="never").function(evaluate).program
    shapes = (replace(program.shape, layers=5), replace(program.shape, coulomb_order=3))
    others = [*(replace(program, shape=s) for s in shapes), replace(program, dtype="float64")]
    assert len({program.path, *(other.path for other in others)}) == 4


@pytest.mark.compiler
@needs_compiler
def test_compiled_relevance_equals_the_plain(engine, trained):
    batch = Batch.from_atoms([molecule("CC(=O)[O-]"), molecule("c1ccsc1"), molecule("[Cl-]")])
    fast, plain = propagate(engine, batch), propagate(Engine(trained, compile="never"), batch)
    assert engine.function(energy_relevance).runner is not None
    for actual, expected in zip(fast, plain, strict=True):
        assert_close(actual, expected, 1e-4)
