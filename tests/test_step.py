"""What a step may cost, without a GPU or a clock: no reads, linear memory, and fitting threads."""

import weakref

import numpy as np
import pytest
import torch
from ase import Atoms
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from mm import KJ_PER_MOL, topology_of
from nnpot.external.export import scripted_region
from nnpot.runtime import binding
from nnpot.runtime.batch import Batch
from nnpot.runtime.devices import Threads
from nnpot.runtime.engine import Engine
from nnpot.runtime.forces import evaluate, evaluate_strained
from nnpot.runtime.kept import TUNING, Molecules, Searched
from nnpot.runtime.scripted import ListedNetwork
from nnpot_openmm.topologies import region_of
from samples import ASPIRIN, assert_close, closing_in, exact, molecule, water_cell


def without_values(tree):
    """Reading such a tensor, or taking a shape from its values, is an error."""
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), tree)


@pytest.mark.parametrize("function", [evaluate, evaluate_strained])
@pytest.mark.parametrize(
    ("kind", "atoms"), [(Molecules, molecule(ASPIRIN)), (Searched, water_cell())]
)
def test_the_recorded_step_reads_nothing_and_has_fixed_shapes(kind, atoms, function):
    engine = Engine(device="cpu", compile="never")
    kept = kind(engine.network.shape, Batch.from_atoms([atoms]), engine.dtype, engine.device)
    for shift in (0.0, 0.01):
        kept.update(atoms.positions + shift, atoms.cell.array)
    positions = torch.tensor(atoms.positions)
    expected = function(engine.network, *kept.inputs(positions)[0], *engine.weights)
    vars(kept).update(without_values(vars(kept)))
    inputs, _ = kept.inputs(positions.to("meta"), may_grow=False)
    found = function(engine.network, *inputs, *without_values(engine.weights))
    assert [tensor.shape for tensor in found] == [tensor.shape for tensor in expected]
    if kind is Searched:
        with pytest.raises(RuntimeError, match="meta"):
            kept.inputs(positions.to("meta"))


class Recording:
    """A CUDA graph's stand-in: fixed operations, on the very tensors that they first saw."""

    def __init__(self, step, positions, device):
        self.graph = make_fx(lambda x: tuple(step(x)))(torch.tensor(positions))

    def __call__(self, positions):
        with torch.no_grad():
            first, *others = self.graph(torch.tensor(positions))
        return first.numpy(), others


@pytest.mark.parametrize("kind", ["molecule", "batch", "cell"])
def test_recorded_steps_equal_plain_ones_as_tables_expire_and_overflow(kind, monkeypatch):
    """Pitfalls 21 and 24, for all that a GPU's path does besides calling CUDA."""
    engine, moments = (
        Engine(device="cpu", compile="never"),
        list(closing_in(kind, 40 if kind == "cell" else 16)),
    )
    expected = [engine(batch) for batch in moments]
    monkeypatch.setitem(TUNING, "cpu", TUNING["cuda"]._replace(free_slots=500))
    monkeypatch.setattr(binding, "Replay", Recording)
    surface = engine.bind(moments[0])
    for batch, plain in zip(moments, expected, strict=True):
        result = surface(
            batch.positions, cell=batch.cells[0] if kind == "cell" else None, hidden=True
        )
        assert_close(result.forces, plain.forces, 2e-4)
        assert_close(result.last, plain.last, 1e-4)
    assert surface.replays > 4


def test_the_graph_bridge_reads_nothing_after_its_first_call(trained):
    atoms = water_cell()
    region = region_of(topology_of(atoms), np.arange(len(atoms)), trained, None)
    module = ListedNetwork(trained, region, torch.float32, fixed_shapes=True)
    arguments = torch.tensor(atoms.positions), torch.tensor(atoms.cell.array)
    module(*arguments)
    assert module.to("meta")(*without_values(arguments))[1].shape == (len(atoms), 3)


def test_the_graph_bridge_follows_a_barostat_and_never_truncates(trained):
    """Pitfall 24."""
    atoms = water_cell(np.eye(3) * 18.1, per_side=4)
    region = region_of(topology_of(atoms), np.arange(len(atoms)), trained, None)
    module = scripted_region(Engine(trained), region, for_graphs=True)
    module = torch.jit._freeze.freeze(module.eval())

    def call(scale):
        centres = np.repeat(atoms.positions[::3], 3, axis=0)
        atoms.positions += (scale - 1) * centres
        atoms.cell *= scale
        return module(torch.tensor(atoms.positions / 10), torch.tensor(atoms.cell.array / 10))

    for scale in (1.0, 0.97, 1.1):
        assert_close(call(scale)[1] / 10 / KJ_PER_MOL, exact(atoms).get_forces(), 2e-4)
    assert all(map(torch.Tensor.is_set_to, call(1.0), call(1.0)))
    assert all(result.isnan().all() for result in call(0.6))


class Peak(TorchDispatchMode):
    """The most bytes of tensors that were made in the block and lived at once."""

    def __init__(self):
        super().__init__()
        self.live, self.most = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        results = operation(*arguments, **options or {})
        for tensor in filter(torch.is_tensor, tree_leaves(results)):
            self.live[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        self.most = max(self.most, sum(self.live.values()))
        return results


@pytest.mark.parametrize("periodic", [False, True])
def test_peak_memory_is_linear_from_1000_to_30000_atoms(periodic):
    """Pitfall 27, on a lattice of ethanol."""
    engine, ethanol, peaks = Engine(device="cpu", compile="never"), molecule("CCO"), []
    for per_side in (5, 15):
        atoms = Atoms(ethanol.numbers, ethanol.positions, cell=[8.5] * 3, pbc=periodic) * per_side
        with Peak() as peak:
            assert np.isfinite(engine(Batch.from_atoms([atoms])).energy).all()
        peaks.append(peak.most / len(atoms))
    assert peaks[1] < 1.1 * peaks[0]


def test_threads_suit_the_size_and_follow_the_load():
    def share_on_one_thread(threads, seconds_by_count):
        counts = []
        for _ in range(1000):
            with threads:
                counts.append(torch.get_num_threads())
            threads.learn(seconds_by_count[counts[-1]])
        return np.mean(np.equal(counts, 1))

    torch.set_num_threads(2)
    try:
        with Threads(68):
            assert torch.get_num_threads() == 1
        threads = Threads(648)
        assert share_on_one_thread(threads, {1: 20, 2: 11}) < 0.03
        assert share_on_one_thread(threads, {1: 20, 2: 60}) > 0.98
        assert share_on_one_thread(threads, {1: 20, 2: 11}) < 0.25
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
