"""`train`, `cross_validate` and `evaluate` on a user's own labels."""

from dataclasses import replace

import ase.io
import numpy as np
import pandas as pd
import pytest
import torch
from ase import Atoms
from ase.calculators.fd import calculate_numerical_forces

import nnpot as package
from labels import labelled
from nnpot.models import storage
from nnpot.models.config import Architecture
from nnpot.runtime.engine import Engine
from nnpot.runtime.forces import weights_of
from nnpot.training import loop
from nnpot.training.loss import energy_gradient, strained_gradient
from nnpot.training.noise import fit_noise
from nnpot.training.own import watch
from nnpot.training.predictions import predict
from nnpot.training.references import less_references, starting_point
from nnpot.training.step import tensors_of
from samples import assert_close, exact, molecule
from test_labels import copper

SMALL = {"features": 16, "hidden": 16, "moments": 4, "channels": 4, "radial": 6, "head": 8}


@pytest.fixture(scope="module")
def data():
    return package.read_data(labelled(["CO", "O"], 40))


def train(data, out, **options):
    return package.train(data, out, **{"architecture": SMALL, "epochs": 3, **options})


def test_the_commands_train_resume_and_evaluate(nnpot, tmp_path):
    ase.io.write("dft.extxyz", labelled(["CO"], 60))
    command = ["train", "dft.extxyz", "--out", "run", "--epochs", 40, "--test", "20%"]
    command += ["--architecture", ",".join(f"{k}={value}" for k, value in SMALL.items())]
    status, printed, _ = nnpot(*command, "--check")
    assert (status, (tmp_path / "run").exists()) == (0, False)
    assert "43 for training, 5 for validation, 12 for test" in printed
    assert nnpot(*command) == nnpot(*command)
    errors = pd.read_csv("run/errors.csv", index_col=0)["mae"]
    assert errors["forces"] < 0.5 * np.abs(labelled(["CO"], 60)[0].arrays["forces"]).mean()
    assert {"parity.png", "learning.png", "split.csv"} <= {p.name for p in tmp_path.glob("run/*")}

    assert (
        nnpot("evaluate", "dft.extxyz", "--model", "run/model.safetensors", "--out", "all")[0] == 0
    )
    tested, everything = (
        pd.read_csv(f"{name}/predictions.csv", index_col=0) for name in ("run", "all")
    )
    assert_close(everything.loc[tested.index, "predicted"], tested["predicted"], 1e-5)
    status, _, message = nnpot(*command, "--seed", 1)
    assert (status, "differs in its seed" in message) == (2, True)
    assert "family           nnpot" in nnpot("info", "--model", "run/model.safetensors")[1]


@pytest.mark.parametrize("family", ["nnpot", "coulomb-network"])
def test_a_killed_run_resumes_to_the_same_file(data, tmp_path, monkeypatch, family):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 0.0)
    monkeypatch.setattr(watch, "FEWEST_STEPS", 2)
    options = {"family": family, "epochs": 8 if family == "nnpot" else 30}
    whole = train(data, tmp_path / "whole", **options)

    def kill(stage, done, total):
        if stage == "Training" and done > 500:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "killed", progress=kill, **options)
    seen = []
    resumed = train(data, tmp_path / "killed", progress=lambda *row: seen.append(row), **options)
    assert min(done for stage, done, total in seen if stage == "Training" and total) > 500
    first, second = (weights_of(run.model.network).values() for run in (whole, resumed))
    assert all(map(torch.equal, first, second))
    assert resumed.history["validation_loss"].tolist() == whole.history["validation_loss"].tolist()


def test_early_stopping_keeps_the_best_weights(tmp_path, monkeypatch):
    """The validation labels contradict the training labels, so learning only hurts."""
    monkeypatch.setattr(watch, "FEWEST_STEPS", 1)
    data = package.read_data(labelled(["O"], 60))
    training, other = data.select(np.arange(50)), data.select(np.arange(50, 60))
    contrary = other.relabelled(forces=-other.labels.forces)
    run = train(training, tmp_path, validation=contrary, test=0, epochs=200, patience=3)
    best = run.history["validation_loss"].idxmin()
    stalled, last = run.history["step"].iloc[[best + 3, -1]]
    assert_close(last, (1 + watch.COOLING) * stalled, 1)
    assert run.history["epoch"].max() < 150
    assert_close(run.errors["mae"]["forces"], run.history["force_mae"][best], 1e-5)


def test_fine_tuning_starts_from_the_model_and_keeps_its_charges(data, tmp_path):
    shifted = data.relabelled(energy=data.labels.energy + 7.0 * data.batch.sizes)
    run = package.train(shifted, tmp_path, start="bundled", epochs=1, learning_rate=1e-5)
    assert run.errors["mae"][["energy", "forces"]].max() < 0.02
    assert_close(*(exact(molecule("CO"), m).get_charges() for m in (run.model, None)), 0.01)
    with pytest.raises(package.InputError, match=r"hold Cu.*random weights"):
        package.train(copper(), tmp_path / "copper", start="bundled")


def test_every_structure_is_tested_in_one_fold(data, tmp_path):
    result = package.cross_validate(data, tmp_path, folds=3, family="coulomb-kernel")
    tested = pd.concat(fold.evaluation.structures for fold in result.folds)
    assert sorted(tested["structure"]) == list(range(len(data)))
    assert_close(
        result.errors["mae"]["energy"], (tested.predicted - tested.energy).abs().mean(), 0.01
    )


@pytest.mark.parametrize("family", ["nnpot", "schnet"])
def test_the_loss_with_stress_has_the_engine_s_errors_and_true_gradients(family):
    data = package.read_data(copper()).select(np.arange(3))
    shape = Architecture(elements=(29,), family=family, long_cutoff=5.0, **{**SMALL, "passed": 4})
    model = starting_point(shape, data, "a test")
    found = predict(Engine(model, dtype="float64", compile="never"), data)
    data.labels.forces[:4] = np.nan
    network = model.network.double()
    inputs = tensors_of(network, less_references(data, model), [np.arange(3)])
    fixed = [*inputs, torch.tensor([2.0, 0, 0, 3, 1e-9], dtype=torch.float64)]
    weights = [weight.detach() for weight in weights_of(network).values()]
    loss, *gradients = strained_gradient(network, *fixed, *weights)

    energy = 2 * np.abs(found.energy - data.labels.energy).sum()
    forces = np.nansum(np.linalg.norm(found.forces - data.labels.forces, axis=1))
    stress = np.linalg.norm(found.stress - data.columns["stress"], axis=(1, 2)).sum()
    assert_close(loss, energy + forces + 3 * stress * np.linalg.det(data.batch.cells[0]), 1e-6)
    assert_close(energy_gradient(network, *fixed, *weights)[0], energy, 1e-6)
    steps = [1e-7 * torch.tensor(np.random.default_rng(0).normal(size=g.shape)) for g in gradients]
    moved = (
        [*(w + sign * s for w, s in zip(weights, steps, strict=False)), *weights[len(steps) :]]
        for sign in (1, -1)
    )
    ahead, behind = (strained_gradient(network, *fixed, *own)[0] for own in moved)
    assert_close(
        (ahead - behind) / 2,
        sum((g * s).sum() for g, s in zip(gradients, steps, strict=True)),
        1e-9,
    )


def test_a_metal_is_learned_and_may_have_any_number_of_atoms(tmp_path):
    run = train(
        copper(), tmp_path, architecture={**SMALL, "cutoff": 3.0, "long_cutoff": 3.0}, epochs=2
    )
    assert {"forces", "stress"} <= set(run.errors.index)
    atoms = exact(copper(1)[0][:3], run.model)
    atoms.set_initial_magnetic_moments([1, 0, 0])
    assert np.isfinite(atoms.get_stress()).all()


def test_a_correction_is_added_to_its_baseline_everywhere(tmp_path):
    frames = labelled(["O"], 30)
    run = train(frames, tmp_path / "run", baseline="xtb")
    row = run.evaluation.structures.iloc[0]
    atoms = exact(frames[int(row["structure"])], run.model)
    assert_close(atoms.get_potential_energy(), row["predicted"], 1e-4)
    assert_close(atoms.get_forces(), calculate_numerical_forces(atoms, 1e-3), 5e-3)
    assert_close(
        package.evaluate([atoms.copy()], run.model).structures["predicted"], row["predicted"], 1e-4
    )
    why, references = package.explain(atoms), atoms.calc.engine.references(atoms.numbers)
    assert_close(why.atoms.sum() + why.constant + references, row["predicted"], 1e-4)
    assert_close(package.analyze(atoms, probes=["proton"]).frames["energy"], row["predicted"], 1e-4)
    with pytest.raises(package.InputError, match="only corrects xtb"):
        Engine(run.model)
    hostile = package.Model(**{**vars(run.model), "baseline": "os:getcwd"})
    with pytest.raises(package.ModelFileError, match="baseline is unknown"):
        storage.from_bytes(storage.to_bytes(hostile))


@pytest.mark.parametrize("n_atoms", [1, 5])
def test_the_variance_is_recovered_from_errors(n_atoms):
    rng = np.random.default_rng(0)
    last, owner = rng.normal(3, 2, (5000 * n_atoms, 4)), np.arange(5000).repeat(n_atoms)
    variance = np.exp(0.4 * last[:, 0] - 6)
    weights = fit_noise(last, owner, rng.normal(0, np.bincount(owner, variance) ** 0.5) ** 2)
    assert np.median(np.abs(np.exp(last @ weights[:-1] + weights[-1]) / variance - 1)) < 0.15


def test_noise_goes_to_the_learned_variance_and_not_to_the_committee(tmp_path):
    data = package.read_data(labelled(["O"], 300))
    noisy = data.relabelled(forces=np.random.default_rng(0).normal(data.labels.forces, 0.5))
    options = {"start": "bundled", "learning_rate": 1e-4, "epochs": 2, "validation": 60}
    run = package.train(noisy, tmp_path, noise=True, **options)
    atoms = exact(molecule("O"), run.model)
    assert_close(atoms.calc.get_property("forces_noise", atoms), 0.5, 0.1)
    assert atoms.calc.results["forces_std"].max() < 0.3
    with pytest.raises(NotImplementedError, match="--noise"):
        exact(atoms).calc.get_property("forces_noise", atoms)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "mace"}, "no family 'mace'"),
        ({"baseline": "os:getcwd"}, "no baseline"),
        ({"minutes": float("nan")}, "minutes is nan"),
        ({"architecture": {"depth": 3}}, "no setting 'depth'"),
        ({"architecture": {"layers": 2.5}}, "layers is 2.5"),
        ({"test": 500}, "test set is 500"),
        ({"split_by": "molecule"}, "--split-by frame"),
        ({"start": "bundled"}, "keeps the model's family"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(data, tmp_path, options, message):
    with pytest.raises(package.InputError, match=message):
        train(data, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("family", ["nnpot", "coulomb-kernel", "coulomb-network"])
@pytest.mark.parametrize("others", [["C[NH3+]"], ["O", "[OH-]", "C"]])
def test_ions_start_near_their_labels(tmp_path, family, others):
    frames = labelled(["CO", "C[O-]", *others], 10, forces=False)
    frames.append(Atoms("H", cell=[9, 9, 9], pbc=True, info={"energy": -13.6}))
    run = package.train(
        frames[: None if family == "nnpot" else -1], tmp_path, family=family, epochs=1
    )
    assert package.evaluate(frames, run.model).errors["mae"]["energy"] < 3
    assert run.model.closed_shells


def test_fine_tuning_moves_the_zero_of_an_element_that_its_sample_lacks(monkeypatch):
    data = package.read_data(labelled(["O", "C", "N"], 10) + labelled(["Br"], 1))
    own_zeros = less_references(data, package.load())
    monkeypatch.setattr(type(data), "sample", lambda self, n: self.select(np.arange(30)))
    model = starting_point(Engine(compile="never"), own_zeros, "a test")
    assert np.abs(less_references(own_zeros, model).labels.energy).max() < 10


def test_a_folder_is_tied_to_its_folds_and_its_start_but_not_to_refused_input(data, tmp_path):
    with pytest.raises(package.InputError, match="--stress-key none"):
        train(copper(), tmp_path / "a", baseline="xtb")
    first, second = (train(data, tmp_path / n, epochs=k).model for n, k in (("a", 1), ("b", 2)))
    package.train(data, tmp_path / "c", start=first, epochs=1)
    with pytest.raises(package.InputError, match="differs in its start"):
        package.train(data, tmp_path / "c", start=second, epochs=1)
    with pytest.raises(package.InputError, match="differs in its data"):
        train(
            replace(data, columns={**data.columns, "fold": data.group % 2}),
            tmp_path / "a",
            epochs=1,
        )
