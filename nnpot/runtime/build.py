"""The compiling process: ``python -m nnpot.runtime.build PROGRAM_JSON PATH``."""

from __future__ import annotations

import contextlib
import os
import pkgutil
import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from nnpot.files import replacing


def build(description: str, path: Path) -> None:
    """Compile a program into `path`, which appears whole or not at all."""
    # Imported late, so that a process which finds the lock taken ends without loading torch.
    import torch

    from nnpot.models.families import build_network
    from nnpot.models.network import Network
    from nnpot.runtime import rewrites
    from nnpot.runtime.forces import weights_of
    from nnpot.runtime.programs import Program
    from nnpot.runtime.tracing import ATOMS, STRUCTURES, compile_package, example_inputs

    torch.set_num_threads(1)
    program = Program.from_json(description)
    dtype, device = getattr(torch, program.dtype), torch.device(program.device)
    network = build_network(program.shape).to(device, dtype)
    varying = example_inputs(dtype, device).flatten()
    if program.labelled:
        real = partial(torch.zeros, dtype=dtype, device=device)
        partner = torch.arange(STRUCTURES, device=device)
        labels = [real(STRUCTURES), real(ATOMS, 3), real(ATOMS), real(STRUCTURES, 3, 3)]
        varying += [*labels, partner, real(5)]
    function = partial(pkgutil.resolve_name(program.function), network)
    weights = list(weights_of(network).values())
    # Training needs second derivatives, and a GPU is better served by its library.
    loops = program.device == "cpu" and not program.labelled
    if loops and isinstance(network, Network):
        for layer in network.layers:
            layer.project = rewrites.project  # type: ignore[assignment]
    with replacing(path) as partial_path:
        compile_package(
            function, varying, weights, partial_path, loops=loops, threaded=program.threaded
        )


def main(description: str, destination: str) -> None:
    """Compile unless another process does, and leave the reason beside `destination` on failure."""
    path = Path(destination)
    lock = FileLock(path.with_suffix(".lock"), blocking=False)
    with contextlib.suppress(Timeout), lock, tempfile.TemporaryDirectory() as scratch:
        if path.exists():
            return
        # PyTorch's own caches are in the shared temporary folder, and would never be cleared.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.tempdir = scratch
        try:
            build(description, path)
        except Exception:
            path.with_suffix(".log").write_text(traceback.format_exc())
            raise
        path.with_suffix(".log").unlink(missing_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
