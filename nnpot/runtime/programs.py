"""Functions of a network, compiled once and kept on disk for every process and set of weights."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import json
import logging
import os
import pkgutil
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path

import platformdirs
import torch
from filelock import FileLock
from torch import Tensor

from nnpot.models.config import Architecture
from nnpot.runtime.heap import keep_small_arrays

Runner = Callable[[list[Tensor]], Sequence[Tensor]]
PACKAGE = Path(__file__).parents[1]
TRACED_SOURCES = (
    *(f"models/{name}.py" for name in ("geometry", "inputs", "network", "pair_terms", "rules")),
    *(f"runtime/{name}.py" for name in ("build", "forces", "rewrites", "tracing")),
    *("models/classic/base.py", "models/classic/continuous.py"),
    *("models/propagation.py", "units.py"),
)
SLEEF = Path(sys.prefix, "lib/libsleef.so.3")
"""conda-forge's PyTorch keeps its vector maths here, where its own compiler does not look. Unless
it is loaded first, the code is not vectorised and takes three times as long."""
CALLS_BEFORE_COMPILING = 20
RETRY_FAILED_AFTER = 3600.0
"""Seconds for which a failed compilation is not tried again in the background."""
_log = logging.getLogger("nnpot")
_loaded: dict[Path, Runner] = {}
_polls: Counter[Path] = Counter()
_compilers: dict[Path, subprocess.Popen[bytes] | None] = {}


def cache_folder() -> Path:
    """Where compiled code is kept. It can be deleted at any time."""
    folder = os.environ.get("NNPOT_CACHE_DIR") or platformdirs.user_cache_dir("nnpot")
    return Path(folder).expanduser().absolute()


def find_compiler() -> str | None:
    """The C++ compiler that PyTorch would use, if it is installed."""
    default = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    return shutil.which(os.environ.get("CXX", default))


@dataclass(frozen=True)
class Program:
    """One function, for one shape of network, precision and kind of device.

    Attributes
    ----------
    function
        ``module:name`` of a function of the network, the flattened inputs and the weights.
    labelled
        Whether the targets of the training loss follow the inputs.
    threaded
        Whether its loops are shared among torch's threads. Even on one, that costs 0.1 ms a call.
    """

    function: str
    shape: Architecture
    dtype: str
    device: str
    labelled: bool = False
    threaded: bool = False

    @classmethod
    def of(
        cls,
        function: Callable[..., Sequence[Tensor]],
        shape: Architecture,
        dtype: torch.dtype,
        device: torch.device,
        *,
        labelled: bool = False,
        threaded: bool = False,
    ) -> Program:
        """The program of a module-level function."""
        name = f"{function.__module__}:{function.__name__}"
        return cls(name, shape, str(dtype).removeprefix("torch."), str(device), labelled, threaded)

    @cached_property
    def path(self) -> Path:
        """The compiled package. Its name covers everything that the machine code depends on."""
        module = pkgutil.resolve_name(self.function.partition(":")[0])
        digest = hashlib.sha256(self.to_json().encode())
        for source in (*(PACKAGE / name for name in TRACED_SOURCES), Path(module.__file__)):
            digest.update(source.read_bytes())
        digest.update(f"{torch.__version__} {torch.__file__} {_hardware(self.device)}".encode())
        return cache_folder() / f"{digest.hexdigest()[:24]}.pt2"

    def to_json(self) -> str:
        """The text that `from_json` reads."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Program:
        """The inverse of `to_json`."""
        fields = json.loads(text)
        return cls(**{**fields, "shape": Architecture.from_dict(fields["shape"])})

    def load(self) -> Runner | None:
        """The compiled function, or None while there is none. A damaged one is deleted."""
        if self.path not in _loaded and self.path.exists():
            try:
                _loaded[self.path] = _open_package(self.path, torch.device(self.device))
            except (zipfile.BadZipFile, zlib.error, RuntimeError):
                with contextlib.suppress(OSError):
                    self.path.unlink()
            except OSError as error:
                say_once(
                    f"nnpot is several times slower, as it cannot unpack its compiled code: "
                    f"{error}. Set TMPDIR to a folder that has room."
                )
        return _loaded.get(self.path)

    def poll(self) -> Runner | None:
        """`load`, for a caller that is about to run plain code. Repeated calls `request` it."""
        _polls[self.path] += 1
        if _polls[self.path] >= CALLS_BEFORE_COMPILING:
            self.request()
            compiler = _compilers[self.path]
            if compiler is not None and compiler.poll():
                self._report_failure()
        return self.load()

    def request(self) -> None:
        """Have it compiled in the background, unless that has been tried."""
        if self.path not in _compilers:
            log = self.path.with_suffix(".log")
            if log.exists() and time.time() - log.stat().st_mtime < RETRY_FAILED_AFTER:
                _compilers[self.path] = None
                self._report_failure()
            else:
                _compilers[self.path] = self._start()

    def build(self) -> Runner | None:
        """The compiled function, waiting for the compiler if need be. None if it cannot be had."""
        if self.load() is None and (compiler := self._start()) is not None:
            compiler.wait()
            # Ours ends at once if another is at work, and that one holds the lock.
            with FileLock(self.path.with_suffix(".lock")):
                if self.load() is None:
                    self._report_failure()
        return self.load()

    def _start(self) -> subprocess.Popen[bytes] | None:
        """Compile in a process of its own, which outlives this one, so that short jobs gain too."""
        if find_compiler() is None:
            say_once("No C++ compiler was found, so nnpot is several times slower. Install g++.")
            return None
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self.path.with_suffix(".lock").touch()
        except OSError as error:
            say_once(
                f"nnpot is several times slower, as it cannot keep compiled code: {error}. "
                "Set NNPOT_CACHE_DIR to a folder that you can write to."
            )
            return None
        # It must import the modules that this process did, and none from the working folder.
        search = os.pathsep.join(
            [*map(os.path.abspath, filter(None, sys.path)), str(PACKAGE.parent)]
        )
        command = [
            sys.executable,
            "-P",
            "-m",
            "nnpot.runtime.build",
            self.to_json(),
            str(self.path),
        ]
        environment = {**os.environ, "PYTHONPATH": search}
        if SLEEF.exists():
            environment["LD_PRELOAD"] = f"{os.environ.get('LD_PRELOAD', '')} {SLEEF}"
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=self.path.parent,
            env=environment,
            start_new_session=True,
        )

    def _report_failure(self) -> None:
        log = self.path.with_suffix(".log")
        say_once(f"Compilation failed, so nnpot is several times slower. The reason is in {log}.")


@cache
def say_once(message: str) -> None:
    """Log a warning, unless this process has logged it before."""
    _log.warning(message)


def _open_package(path: Path, device: torch.device) -> Runner:
    keep_small_arrays()
    if SLEEF.exists():
        ctypes.CDLL(str(SLEEF), ctypes.RTLD_GLOBAL)
    # Unpacking checks every file. PyTorch's own loader would leave its copy behind after a kill,
    # but a GPU needs that copy, since it reads its kernels when they first run.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        zipfile.ZipFile(path) as archive,
    ):
        archive.extractall(folder)
        if device.type == "cpu":
            (library,) = (
                str(file) for file in Path(folder).rglob("*") if file.suffix in (".so", ".pyd")
            )
            return torch._C._aoti.AOTIModelContainerRunnerCpu(library, 1).run
    # Unless it is single-threaded, the runner waits on events, which a CUDA graph cannot hold.
    return torch._C._aoti.AOTIModelPackageLoader(str(path), "model", True, 1, device.index).run


def _hardware(device: str) -> str:
    """The instruction sets, since cluster nodes of several kinds often share a home folder."""
    from numpy._core._multiarray_umath import __cpu_features__

    features = sorted(name for name, present in __cpu_features__.items() if present)
    gpu = () if device == "cpu" else torch.cuda.get_device_capability(device)
    return f"{features} {gpu}"
