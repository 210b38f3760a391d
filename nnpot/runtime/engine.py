"""A model on a device: structures in, energies and forces out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from nnpot.errors import InputError, SimulationError
from nnpot.models.inputs import Inputs
from nnpot.models.storage import ModelLike, resolve
from nnpot.runtime.batch import Batch, Response
from nnpot.runtime.checks import check_batch, check_contacts
from nnpot.runtime.devices import choose_device, choose_dtype, one_thread
from nnpot.runtime.forces import evaluate, evaluate_strained, weights_of
from nnpot.runtime.neighbours import KeptInputs, make_inputs
from nnpot.runtime.programs import Program
from nnpot.runtime.search import batch_pairs

Compile = Literal["auto", "wait", "never"]
Traced = Callable[..., Sequence[Tensor]]
ATOMS_PER_BLOCK = {"cpu": 300, "cuda": 20_000}
"""A batch is evaluated in blocks of whole structures, which on a CPU stay in cache."""
ONE_THREAD_BELOW = 600
"""Atoms."""


@dataclass(frozen=True, eq=False)
class Result(Response):
    """Energies are without element references. See `nnpot.runtime.forces` for the fields."""

    energies: np.ndarray
    last: np.ndarray
    features: np.ndarray
    virial: np.ndarray | None


class Engine:
    """Evaluates one model, with a copy of the weights that it had when the engine was made.

    Parameters
    ----------
    compile
        ``"auto"`` uses compiled code if the cache has it; otherwise it starts the compiler in the
        background once calls keep coming, and changes over when that is done. ``"wait"`` compiles
        now. ``"never"`` stays with plain PyTorch.
    """

    @torch.inference_mode(False)
    def __init__(
        self,
        model: ModelLike = None,
        *,
        device: str | torch.device = "auto",
        dtype: str | torch.dtype = "float32",
        compile: Compile = "auto",
    ) -> None:
        if compile not in get_args(Compile):
            raise InputError(f"compile is {compile!r}. Use 'auto', 'wait' or 'never'.")
        self.model = resolve(model)
        self.device, self.dtype = choose_device(device), choose_dtype(dtype)
        self._options = {"device": str(device), "dtype": dtype, "compile": compile}
        self.weights = [
            weight.detach().to(self.device, self.dtype, copy=True)
            for weight in weights_of(self.model.network).values()
        ]
        # Plain calls swap weights in and out of this, so engines in other threads need their own.
        self.network = type(self.model.network)(self.model.network.shape)
        self._compile = compile
        self._functions: dict[Traced, _Function] = {}
        self._forces = self.function(evaluate)

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self.model, **self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Engine.__init__(self, **state)

    @property
    def compiled(self) -> bool:
        """Whether calls run compiled code now."""
        return self._forces.runner is not None

    def expect_many_calls(self) -> None:
        """Start the compiler now, if it is wanted, instead of after the first calls."""
        if self._compile == "auto" and not self.compiled:
            self._forces.program.request()

    def bind(self, batch: Batch, *, strict: bool = True) -> Binding:
        """Check `batch`, and return its energy surface. If `strict`, that refuses overlaps."""
        return Binding(self, batch, strict)

    def __call__(self, batch: Batch) -> Result:
        return self.bind(batch)(batch.positions)

    def references(self, numbers: np.ndarray) -> float:
        """eV. What its energy of these atoms leaves out: the sum of their element references."""
        return float(self.model.reference_energies(numbers).sum())

    def inputs(
        self,
        batch: Batch,
    ) -> Inputs:
        """The network's inputs for a batch whose composition has been checked."""
        shape = self.network.shape
        pairs = batch_pairs(batch, batch.positions, shape.long_cutoff)
        check_contacts(batch, pairs)
        return make_inputs(shape, batch, pairs, dtype=self.dtype, device=self.device)

    def threads(self, n_atoms: int) -> AbstractContextManager[None]:
        """A block in which torch has the number of threads that suits this much work."""
        return one_thread() if n_atoms < ONE_THREAD_BELOW else nullcontext()

    def function(self, plain: Traced) -> _Function:
        """A module-level function of the network, the inputs and the weights, compiled in time."""
        if plain not in self._functions:
            program = Program.of(plain, self.network.shape, self.dtype, self.device)
            self._functions[plain] = _Function(partial(plain, self.network), program, self._compile)
        return self._functions[plain]


class _Function:
    """Runs compiled code as soon as there is any, and plain PyTorch until then."""

    def __init__(self, plain: Traced, program: Program, compile: Compile) -> None:
        self._plain, self.program, self._waiting = plain, program, compile == "auto"
        self.runner = program.build() if compile == "wait" else None
        if self._waiting:
            self.runner = program.load()

    def __call__(self, tensors: list[Tensor]) -> Sequence[Tensor]:
        if self.runner is None and self._waiting:
            self.runner = self.program.poll()
        if self.runner is not None:
            return self.runner(tensors)
        with torch.inference_mode(False):
            return self._plain(*(t.clone() if t.is_inference() else t for t in tensors))


class Binding:
    """The energy surface of one batch. It keeps neighbour lists between calls."""

    def __init__(self, engine: Engine, batch: Batch, strict: bool) -> None:
        check_batch(engine.model, batch)
        self.batch = batch
        chunks = batch.chunks(ATOMS_PER_BLOCK[engine.device.type])
        parts = [batch] if len(chunks) == 1 else [batch.select(chunk) for chunk in chunks]
        self._blocks = [_Block(engine, part, strict) for part in parts]
        self._cuts = batch.starts[[chunk[0] for chunk in chunks[1:]]]

    def __call__(self, positions: np.ndarray, *, virial: bool = False) -> Result:
        if len(self._blocks) == 1:
            columns = self._blocks[0](positions, virial)
        else:
            pieces = zip(self._blocks, np.split(positions, self._cuts), strict=True)
            rows = [block(piece, virial) for block, piece in pieces]
            columns = [np.concatenate(column) for column in zip(*rows, strict=True)]
        energies, forces, charges, last, features = columns[:5]
        by_strain = columns[5].reshape(-1, 3, 3).sum(0) if virial else None
        energies = energies.astype(np.float64)
        energy = self.batch.total(energies)
        if not np.isfinite(energy.sum() + forces.sum()):
            raise SimulationError(
                "The model gave an energy or force that is not a number. "
                "Look for overlapping atoms, or for a model whose training diverged."
            )
        return Result(
            energy, forces, charges.astype(np.float64), energies, last, features, by_strain
        )


class _Block:
    """Structures that go through the network together, and their neighbour lists."""

    def __init__(self, engine: Engine, batch: Batch, strict: bool) -> None:
        self._engine = engine
        self._inputs = KeptInputs(engine.network.shape, batch, engine.dtype, engine.device, strict)

    def __call__(self, positions: np.ndarray, virial: bool) -> list[np.ndarray]:
        # The virial slows the evaluation, so that is a program of its own.
        engine, run = self._engine, self._engine.function(evaluate_strained if virial else evaluate)
        with engine.threads(len(positions)):
            tensors = self._inputs(np.array(positions, dtype=np.float64, order="C"))
            return [output.numpy(force=True) for output in run(tensors + engine.weights)]
