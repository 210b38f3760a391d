"""Stepping a simulation in short bursts, with a guard, frames and checkpoints between them."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from nnpot.dynamics.langevin import LONGEST_MOVE, blown_up
from nnpot.errors import NNPotError, SimulationError
from nnpot.external.lookup import AnyEngine
from nnpot.progress import NS_PER_DAY, Progress
from nnpot.simulation.engines import Driver, Hardware, Setup, State, find_plugin
from nnpot.simulation.records import Recorder
from nnpot.simulation.settings import Settings

CHECKPOINT_EVERY = 10.0
"""Seconds."""
BURST_SECONDS, LONGEST_BURST = 0.2, 50
SETTLING_FRICTION = 5.0
"""Per ps, at least, in equilibration: a minimised box is cold, and warms within a picosecond."""
STAGES = ("Equilibration", "Dynamics")
"""Their progress is counted in femtoseconds."""


@dataclass(frozen=True, eq=False)
class Loop:
    """A prepared simulation and its open files."""

    setup: Setup
    engine: AnyEngine
    settings: Settings
    hardware: Hardware
    recorder: Recorder
    progress: Progress

    def run(self, step: int, state: State) -> float:
        """Go on to the end. It returns the ns/day of the dynamics, or NaN if none were left."""
        settings = self.settings
        with _stop_requests() as stops:
            if step < 0:
                settling = replace(
                    settings,
                    ensemble="npt" if settings.builds_box or settings.ensemble == "npt" else "nvt",
                    friction_per_ps=max(settings.friction_per_ps, SETTLING_FRICTION),
                )
                step, state = 0, self._stage(settling, step, 0, state, stops)[0]
            end = settings.steps(settings.duration_ps)
            if step >= end:
                return np.nan
            seconds = self._stage(settings, step, end, state, stops)[1]
        return (end - step) * settings.timestep_fs * NS_PER_DAY / seconds

    def _stage(
        self, settings: Settings, step: int, end: int, state: State, stops: list[int]
    ) -> tuple[State, float]:
        """The last state, and the seconds that the steps and frames took."""
        # A resumed run must not repeat the noise of its beginning.
        seed = int(np.random.default_rng([settings.seed, step % 2**63]).integers(1, 2**31))
        kind = find_plugin(settings.engine).Driver
        driver = kind(self.setup, self.engine, replace(settings, seed=seed), self.hardware)
        driver.load(state)
        first = 0 if end else -settings.steps(settings.equilibrate_ps)
        stride, burst = settings.stride, 1
        started = saved = time.perf_counter()
        while step < end:
            done, total = (round((k - first) * settings.timestep_fs) for k in (step, end))
            self.progress(STAGES[end > 0], done, total)
            steps, before = min(burst, end - step, stride - step % stride), time.perf_counter()
            state, step = self._guarded(driver, step, steps, state), step + steps
            if step > 0 and step % stride == 0:
                self.recorder.frame(step, state, driver)
            now = time.perf_counter()
            burst = int(np.clip(BURST_SECONDS * steps / (now - before), 1, LONGEST_BURST))
            if stops or step == end or now - saved > CHECKPOINT_EVERY:
                self.recorder.checkpoint(step, state)
                saved = now
            if stops:
                raise KeyboardInterrupt
        return state, time.perf_counter() - started

    def _guarded(self, driver: Driver, step: int, steps: int, state: State) -> State:
        """The state after the steps. If they fail, they are retraced one by one to say where."""
        try:
            return self._advanced(driver, step, steps)
        except NNPotError as error:
            failure = error
        if steps > 1:
            driver.load(state)
            retraced = state
            try:
                for k in range(steps):
                    retraced = self._advanced(driver, step + k, 1)
            except NNPotError as error:
                failure, state = error, retraced
        path = self.recorder.last_good(state)
        raise SimulationError(f"{failure} The last good frame is {path}.") from failure

    def _advanced(self, driver: Driver, step: int, steps: int) -> State:
        when = f"step {step + steps}"
        if step < 0:
            when = f"step {step + steps + self.settings.steps(self.settings.equilibrate_ps)}"
            when += " of the equilibration"
        try:
            driver.advance(steps)
            state = driver.state()
        except NNPotError as error:
            raise SimulationError(f"The simulation failed by {when}. {error}") from error
        move = np.nan_to_num(state.velocities, nan=1e9) * max(self.settings.timestep_fs, 1.0)
        if np.abs(move).max() > LONGEST_MOVE:
            atom = int(np.abs(move).max(axis=1).argmax())
            raise blown_up(when, atom, self.setup.graph.numbers[atom], move[atom])
        return state


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Ctrl-C and a scheduler's signal are listed, and wait for the burst's end unless repeated.

    Raised inside a force, OpenMM would turn the interrupt into an error of its own.
    """
    stops: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield stops
        return

    def note(number: int, frame: object) -> None:
        stops.append(number)
        signal.signal(number, before[signal.Signals(number)] or signal.SIG_DFL)

    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in before:
        signal.signal(number, note)
    try:
        yield stops
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
