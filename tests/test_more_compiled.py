"""The other compiled programs equal their plain functions. Each takes a minute to compile."""

import os

import numpy as np
import pytest
import torch

import nnpot
from nnpot.models.config import Architecture
from nnpot.runtime.engine import Engine
from nnpot.runtime.forces import weights_of
from nnpot.training.loss import energy_gradient, strained_gradient
from nnpot.training.references import less_references, starting_point
from nnpot.training.step import gradient_function, tensors_of
from samples import assert_close
from test_labels import copper

pytestmark = [
    pytest.mark.compiler,
    pytest.mark.skipif("NNPOT_SLOW_TESTS" not in os.environ, reason="set NNPOT_SLOW_TESTS"),
]


def start(family):
    data = nnpot.read_data(copper()).select(np.arange(3))
    sizes = {"features": 16, "hidden": 16, "moments": 4, "passed": 4, "radial": 6, "head": 8}
    shape = Architecture(elements=(29,), family=family, long_cutoff=5.0, **sizes)
    model = starting_point(shape, data, "a test")
    return model, less_references(data, model)


@pytest.mark.parametrize(
    ("family", "loss"), [("nnpot", strained_gradient), ("dtnn", energy_gradient)]
)
def test_a_loss(family, loss):
    model, data = start(family)
    data.labels.forces[:4] = data.columns["stress"][1] = np.nan
    weights = [weight.detach() for weight in weights_of(model.network).values()]
    tensors = [*tensors_of(model.network, data, [np.arange(3)]), torch.ones(5), *weights]
    fast, plain = (gradient_function(model.network, loss, compiled=mode) for mode in (True, False))
    assert getattr(fast, "__name__", "") == "run"
    for actual, expected in zip(fast(tensors), plain(tensors), strict=True):
        assert_close(actual, expected, 1e-4 * max(1, expected.abs().max()))


@pytest.mark.parametrize("family", ["dtnn", "schnet"])
def test_the_forces_of_a_classic_model(family):
    model, data = start(family)
    fast, plain = (Engine(model, device="cpu", compile=mode) for mode in ("wait", "never"))
    assert fast.compiled
    assert_close(fast(data.batch).energy, plain(data.batch).energy, 1e-4)
    assert_close(fast(data.batch).forces, plain(data.batch).forces, 1e-4)
