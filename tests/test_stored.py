"""Folders that earlier code wrote still open. Those in tests/data must never be written again."""

import shutil
from pathlib import Path

import nnpot
from samples import assert_close

DATA = Path(__file__).with_name("data")


def test_an_analysis_of_format_1_loads_and_is_reported(tmp_path):
    result = nnpot.load_analysis(DATA / "analysis_format1")
    assert_close([*result.rings["score"], *result.sites["score"]], [0.774134, -1.27513], 1e-5)
    result.save(tmp_path)
    assert "0.77" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_training_run_of_format_1_resumes(tmp_path):
    folder, seen = shutil.copytree(DATA / "train_format1", tmp_path / "copy"), []
    run = nnpot.train(
        folder / "data.npz",
        folder / "run",
        family="dtnn",
        architecture={"features": 4, "hidden": 4, "head": 3, "radial": 4},
        epochs=120,
        progress=lambda stage, done, total: seen.extend([done] * (total == 1000)),
    )
    assert min(seen) > 700
    assert run.history["step"].tolist()[0] == 25
