"""A model on a device: structures in, energies and forces out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from nnpot.errors import InputError
from nnpot.models.families import build_network
from nnpot.models.inputs import Inputs
from nnpot.models.storage import ModelLike, resolve
from nnpot.runtime.batch import Batch
from nnpot.runtime.binding import Binding, Result
from nnpot.runtime.checks import check_batch, check_contacts, check_surface
from nnpot.runtime.devices import Threads, choose_device, choose_dtype, full_precision
from nnpot.runtime.forces import call_with, evaluate, weights_of
from nnpot.runtime.neighbours import make_inputs
from nnpot.runtime.programs import Program
from nnpot.runtime.search import batch_pairs

Compile = Literal["auto", "wait", "never"]
Traced = Callable[..., Sequence[Tensor]]
ONE_THREAD_BELOW = 600
"""Atoms, for work that is not repeated, and so cannot be timed on both."""


class Engine:
    """Evaluates one model, with a copy of the weights that it had when the engine was made.

    Parameters
    ----------
    compile
        ``"auto"`` uses compiled code if the cache has it; otherwise it starts the compiler in the
        background once calls keep coming, and changes over when that is done. ``"wait"`` compiles
        now. ``"never"`` stays with plain PyTorch.
    bare
        Accept any model: of one with a baseline it gives the correction, and of one that is not
        smooth only `energies`.
    """

    @torch.inference_mode(False)
    def __init__(
        self,
        model: ModelLike = None,
        *,
        device: str | torch.device = "auto",
        dtype: str | torch.dtype = "float32",
        compile: Compile = "auto",
        bare: bool = False,
    ) -> None:
        if compile not in get_args(Compile):
            raise InputError(f"compile is {compile!r}. Use 'auto', 'wait' or 'never'.")
        self.model = resolve(model)
        if not bare:
            check_surface(self.model)
        elif not self.model.network.shape.is_smooth:
            # A kernel's coefficients are large and cancel.
            dtype, compile = "float64", "never"
        self.device, self.dtype = choose_device(device), choose_dtype(dtype)
        self._options = {"device": str(device), "dtype": dtype, "compile": compile, "bare": bare}
        self.weights = [
            weight.detach().to(self.device, self.dtype, copy=True)
            for weight in weights_of(self.model.network).values()
        ]
        # Plain calls swap weights in and out of this, so engines in other threads need their own.
        self.network = build_network(self.model.network.shape)
        self._compile = compile
        self._functions: dict[tuple[Traced, bool], Function] = {}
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
        return self.bind(batch)(batch.positions, hidden=True)

    @torch.no_grad()
    def energies(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Atomic energies [atoms] and the last hidden layer [atoms, head], with no gradient."""
        check_batch(self.model, batch)
        with self.threads(len(batch.numbers)):
            outputs = call_with(self.network, self.weights, self.inputs(batch))
        energies = (outputs.learned + outputs.analytic).double()
        return energies.numpy(force=True), outputs.last.numpy(force=True)

    def references(self, numbers: np.ndarray) -> float:
        """eV. What its energy of these atoms leaves out: the sum of their element references."""
        return float(self.model.reference_energies(numbers).sum())

    def inputs(self, batch: Batch) -> Inputs:
        """The network's inputs for a batch whose composition has been checked."""
        shape = self.network.shape
        pairs = batch_pairs(batch, batch.positions, shape.long_cutoff)
        check_contacts(batch, pairs)
        return make_inputs(shape, batch, pairs, dtype=self.dtype, device=self.device)

    def threads(self, n_atoms: int) -> AbstractContextManager[object]:
        """A block in which torch has the threads for this much work, or a GPU's full precision."""
        if self.device.type != "cpu":
            return full_precision()
        return Threads(0 if n_atoms < ONE_THREAD_BELOW else n_atoms)

    def function(self, plain: Traced, *, threaded: bool = False) -> Function:
        """A module-level function of the network, the inputs and the weights, compiled in time."""
        if (key := (plain, threaded)) not in self._functions:
            self._functions[key] = Function(plain, self, self._compile, threaded)
        return self._functions[key]


class Function:
    """A function of the flattened inputs. It is plain PyTorch until there is compiled code."""

    def __init__(self, plain: Traced, engine: Engine, compile: Compile, threaded: bool) -> None:
        self.program = Program.of(
            plain, engine.network.shape, engine.dtype, engine.device, threaded=threaded
        )
        self._plain, self._weights = partial(plain, engine.network), engine.weights
        self._waiting = compile == "auto"
        self.runner = self.program.build() if compile == "wait" else None
        if self._waiting:
            self.runner = self.program.load()

    def __call__(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        self.poll()
        return self.run(inputs)

    def poll(self) -> None:
        """Count a call, and change over to compiled code if it has come."""
        if self.runner is None and self._waiting:
            self.runner = self.program.poll()

    def run(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        """Call it as it is now."""
        if self.runner is not None:
            return self.runner(inputs + self._weights)
        with torch.inference_mode(False):
            inputs = [tensor.clone() if tensor.is_inference() else tensor for tensor in inputs]
            return self._plain(*inputs, *self._weights)
