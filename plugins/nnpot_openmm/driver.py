"""OpenMM as the engine of `nnpot.md`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np
import openmm
from openmm import unit

from nnpot.errors import SimulationError, check_choice
from nnpot.external.lookup import AnyEngine
from nnpot.simulation.engines import Hardware, Setup, State
from nnpot.simulation.settings import Settings
from nnpot.units import ANGSTROM_PER_NM, KJ_PER_MOL_PER_EV
from nnpot_openmm.forces import Bridge, region_force
from nnpot_openmm.ready import ready
from nnpot_openmm.solvation import solvated
from nnpot_openmm.systems import mixed
from nnpot_openmm.topologies import geometry

__all__ = ["Driver", "minimised", "ready", "solvated"]
SPEED_UNIT = ANGSTROM_PER_NM / 1000
"""Å/fs in one nm/ps."""
MINIMISER_STEPS = 100
REPLACED = ("MonteCarlo", "AndersenThermostat", "CMMotionRemover")
"""The forces of a ready System that the chosen ensemble takes the place of."""


class Driver:
    """Leapfrog or Langevin dynamics, with a Monte Carlo barostat for NPT."""

    def __init__(
        self, setup: Setup, engine: AnyEngine, settings: Settings, hardware: Hardware
    ) -> None:
        platform = _platform(setup, engine, hardware)
        system, timestep = _system(setup, engine, hardware, platform), settings.timestep_fs / 1000
        self._integrator = openmm.VerletIntegrator(timestep)
        if settings.ensemble != "nve":
            self._integrator = openmm.LangevinMiddleIntegrator(
                settings.temperature_k, settings.friction_per_ps, timestep
            )
            self._integrator.setRandomNumberSeed(settings.seed)
        if settings.ensemble == "npt":
            barostat = openmm.MonteCarloBarostat(settings.pressure_bar, settings.temperature_k)
            barostat.setRandomNumberSeed(settings.seed)
            system.addForce(barostat)
        self._periodic, self.n_held = setup.pbc.any(), system.getNumConstraints()
        with _failures():
            self._context = openmm.Context(system, self._integrator, platform)

    def load(self, state: State) -> None:
        """See `nnpot.simulation.engines.Driver`."""
        _place(self._context, state, self._periodic)
        self._context.setVelocities(state.velocities / SPEED_UNIT)

    def advance(self, steps: int) -> None:
        """See `nnpot.simulation.engines.Driver`."""
        with _failures():
            self._integrator.step(steps)

    def state(self) -> State:
        """See `nnpot.simulation.engines.Driver`."""
        with _failures():
            state = self._context.getState(positions=True, velocities=True)
        positions, cell = geometry(state)
        velocities = state.getVelocities(asNumpy=True).value_in_unit_system(unit.md_unit_system)
        return State(positions, SPEED_UNIT * velocities, cell * self._periodic)

    def energies(self) -> tuple[float, float]:
        """See `nnpot.simulation.engines.Driver`."""
        with _failures():
            state = self._context.getState(energy=True)
        potential, kinetic = (
            energy.value_in_unit(unit.kilojoule_per_mole) / KJ_PER_MOL_PER_EV
            for energy in (state.getPotentialEnergy(), state.getKineticEnergy())
        )
        return potential, kinetic


def minimised(setup: Setup, engine: AnyEngine, hardware: Hardware, state: State) -> State:
    """The state with its clashes removed. Equilibration does the rest."""
    platform = _platform(setup, engine, hardware)
    system, integrator = _system(setup, engine, hardware, platform), openmm.VerletIntegrator(0.001)
    with _failures():
        _place(context := openmm.Context(system, integrator, platform), state, setup.pbc.any())
        openmm.LocalEnergyMinimizer.minimize(context, 50.0, MINIMISER_STEPS)
        return state._replace(positions=geometry(context.getState(positions=True))[0])


def _place(context: openmm.Context, state: State, periodic: bool | np.bool_) -> None:
    if periodic:
        context.setPeriodicBoxVectors(*state.cell / ANGSTROM_PER_NM)
    context.setPositions(state.positions / ANGSTROM_PER_NM)
    context.computeVirtualSites()


def _platform(setup: Setup, engine: AnyEngine, hardware: Hardware) -> openmm.Platform:
    found = map(openmm.Platform.getPlatform, range(openmm.Platform.getNumPlatforms()))
    known = {platform.getName().lower(): platform for platform in found}
    if hardware.platform is not None:
        check_choice("platform", hardware.platform.lower(), sorted(known))
        return known[hardware.platform.lower()]
    # With no classical force to compute, the others only add the cost of waking their threads.
    if setup.classical is None and hardware.bridge in ("auto", "python"):
        return known["reference"]
    return max(known.values(), key=openmm.Platform.getSpeed)


def _system(
    setup: Setup, engine: AnyEngine, hardware: Hardware, platform: openmm.Platform
) -> openmm.System:
    on_cpu, periodic = platform.getName() in ("CPU", "Reference"), bool(setup.pbc.any())
    bridge = cast(Bridge, "python" if hardware.bridge == "auto" and on_cpu else hardware.bridge)
    if setup.classical is None:
        system = openmm.System()
        for _ in setup.masses:
            system.addParticle(0.0)
        system.addForce(region_force(setup.region, periodic, engine, bridge))
    else:
        system = mixed(setup.classical, setup.graph, setup.region, periodic, engine, bridge)
    for index, mass in enumerate(setup.masses.tolist()):
        system.setParticleMass(index, mass)
    for index in reversed(range(system.getNumForces())):
        if type(system.getForce(index)).__name__.startswith(REPLACED):
            system.removeForce(index)
    return system


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except openmm.OpenMMException as error:
        raise SimulationError(f"OpenMM stopped: {str(error).rstrip('.')}.") from error
