"""`distill`, with GFN2-xTB and with toy teachers."""

import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ase.calculators.calculator import CalculationFailed
from ase.calculators.morse import MorsePotential
from filelock import FileLock

import nnpot
from nnpot.cli.main import main
from nnpot.external.calculators import CalculatorModel
from nnpot.external.lookup import find_external
from nnpot.reading.library import read_molecules, read_smiles
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.training import dataset, uncertainty
from nnpot.training import distill as job
from nnpot.training.dataset import Dataset
from nnpot.training.distill import Budget, distill
from nnpot.training.loop import Schedule
from nnpot.training.sampling import stages
from nnpot.training.sampling.exploration import least_certain
from nnpot.training.sampling.library import Library
from nnpot_ase import NNPotCalculator
from samples import assert_close, molecule

FORMAT_1 = Path(__file__).with_name("data") / "format1.safetensors"
TINY = Budget(labels=100, minutes=0.01, compiled=False)


class Moody(MorsePotential):
    """It has no charges, and fails now and then, as an SCF does."""

    calls = 0

    def calculate(self, *arguments):
        self.calls += 1
        if self.calls % 7 == 0:
            raise CalculationFailed
        super().calculate(*arguments)


def moody():
    return Moody(epsilon=4.0, r0=0.93, rho0=2.0)


@pytest.fixture(autouse=True)
def counted_steps(monkeypatch):
    """So that no result depends on the machine's speed."""
    monkeypatch.setattr(job, "FINE_TUNING", replace(job.FINE_TUNING, steps=100))
    monkeypatch.setattr(job, "FROM_RANDOM", Schedule(steps=10, passes=1))
    monkeypatch.setattr(job, "GENERAL", replace(job.GENERAL, steps=5, passes=1, learning_rate=1e-5))


def test_fine_tuning_moves_the_bundled_model_to_the_new_teacher(trained, tmp_path):
    teacher, ion = find_external("xtb"), molecule("[NH4+]")
    tuned = distill([ion], teacher, tmp_path, start=trained, budget=TINY)
    fresh = Batch.from_atoms([molecule("[NH4+]", 0.04, seed) for seed in range(1, 20)])
    truth = teacher.bind(fresh)(fresh.positions)
    before, after = (Engine(model, compile="never")(fresh) for model in (trained, tuned))
    errors = [np.abs(result.forces - truth.forces).mean() for result in (before, after)]
    assert errors[1] < 0.5 * errors[0]
    assert_close(after.energy + tuned.reference_energies(ion.numbers).sum(), truth.energy, 0.1)
    assert_close(fresh.total(truth.charges), 1, 1e-6)
    assert "explored" in Dataset.load(tmp_path / "labels").kind

    # It keeps no claim, and no fit, that the new weights have not earned.
    assert (tuned.symbols, tuned.charge_range) == (("H", "N"), (1, 1))
    assert (tuned.ring_readout, set(tuned.calibrations)) == (None, {"energy", "force"})
    with pytest.raises(nnpot.InputError, match="It knows H N"):
        NNPotCalculator(tuned).get_forces(molecule("[OH3+]"))


def test_a_killed_run_resumes_without_labelling_again(tmp_path):
    calculator = moody()
    arguments = ([molecule("F")], CalculatorModel(calculator, "Morse"), tmp_path)

    stages = []

    def kill(stage, done, total):
        stages.append(stage)
        if stages.count("Exploring") == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        distill(*arguments, budget=TINY, progress=kill)
    shards = {path: path.stat().st_mtime_ns for path in (tmp_path / "labels").iterdir()}
    assert len(shards) == 2
    model = distill(*arguments, budget=TINY)
    assert all(path.stat().st_mtime_ns == time for path, time in shards.items())
    assert np.isfinite(Dataset.load(tmp_path / "labels").labels.energy).all()
    assert np.isfinite(model.calibrations["force"].error)

    calls = calculator.calls
    assert distill(*arguments, budget=TINY).calibrations == model.calibrations
    assert calculator.calls == calls
    with pytest.raises(nnpot.InputError, match="differs in its labels"):
        distill(*arguments, budget=replace(TINY, labels=200))
    with FileLock(tmp_path / ".lock"), pytest.raises(nnpot.InputError, match="Another run"):
        distill(*arguments, budget=TINY)


def test_a_run_goes_on_from_its_own_copy_when_the_bundled_model_has_changed(trained, tmp_path):
    arguments = ([molecule("[HH]")], CalculatorModel(moody(), "Morse"), tmp_path)

    def kill(stage, done, total):
        if stage == "Training":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        distill(*arguments, start=nnpot.load(FORMAT_1), budget=TINY, progress=kill)
    with pytest.raises(nnpot.InputError, match=r"Resume it with --from .*start\.safetensors"):
        distill(*arguments, start=replace(trained, references=trained.references + 1), budget=TINY)
    model = distill(*arguments, start=nnpot.load(tmp_path / "start.safetensors"), budget=TINY)
    assert model.network.shape == nnpot.load(FORMAT_1).network.shape


def test_a_general_model_learns_the_chemistry_around_a_list(engine, tmp_path, monkeypatch):
    library = Library.around(["CCOC(C)=O", "OCC=CC=O", "c1ccoc1"])
    teacher = SimpleNamespace(bind=lambda batch: None, level_of_theory="the bundled model")
    with pytest.raises(nnpot.InputError, match="at least 20,000 labels"):
        distill(library, teacher, tmp_path, budget=TINY)

    def bind(batch):
        references = batch.total(engine.model.reference_energies(batch.numbers))
        return lambda x: replace(r := engine(batch.moved(x)), energy=r.energy + references)

    teacher.bind = bind
    monkeypatch.setattr(job, "FEWEST_GENERAL_LABELS", 0)
    monkeypatch.setattr(stages, "MOLECULES_PER_SHARD", 16)
    for module in (dataset, uncertainty):
        monkeypatch.setattr(module, "VALIDATION_ONE_IN", 2)
    model = distill(library, teacher, tmp_path, start=engine.model, budget=TINY)
    labels = Dataset.load(tmp_path / "labels")
    assert set(labels.kind) >= {"cation", "dimer", "water", "scan", "explored"}
    assert model.symbols == ("H", "C", "O")
    assert model.calibrations["force"].error < 0.05


def test_exploration_puts_strange_frames_first(engine):
    frames = [molecule("CCO", rattle) for rattle in (0.01, 0.25, 0.02)]
    assert least_certain(engine, Batch.from_atoms(frames))[0] == 1


def test_other_files_in_the_folder_are_safe(tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    with pytest.raises(nnpot.InputError, match="not empty"):
        distill([molecule("F")], CalculatorModel(moody(), "Morse"), tmp_path, budget=TINY)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_command_with_a_teacher_of_ones_own(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(job, "Budget", lambda **options: Budget(**options, compiled=False))
    command = "nnpot distill F --teacher test_distill:moody --labels 50 --minutes 0.005 --out a"
    monkeypatch.setattr(sys, "argv", command.split())
    with pytest.raises(SystemExit) as end:
        main()
    assert end.value.code == 0
    assert "force error" in capsys.readouterr().out
    assert nnpot.load("a/model.safetensors").level_of_theory == "test_distill:moody"


@pytest.mark.parametrize("name", ["b3lyp", "os:getcwd", "absent.jpt", "os:nothing"])
def test_bad_teachers(name):
    with pytest.raises(nnpot.InputError, match="is not"):
        find_external(name)


def test_lists_of_smiles(tmp_path):
    path = tmp_path / "list.smi"
    path.write_bytes(
        "\ufeffSMILES\tName\r\n# a comment\r\nCO methanol\r\n\r\nC[O-],méthoxide\r\n".encode()
    )
    molecules = read_molecules([str(path), "[SiH4]"])
    assert [(len(a), a.info["charge"]) for a in molecules] == [(6, 0), (5, -1), (5, 0)]
    path.write_text("CO\nC(O\n")
    with pytest.raises(nnpot.InputError, match=r"list\.smi, line 2"):
        read_molecules([str(path)])
    with pytest.raises(nnpot.InputError, match=r"list\.smi, line 2"):
        read_smiles([str(path)])
    assert read_smiles(["CO", "[NH4+]"]) == ["CO", "[NH4+]"]
