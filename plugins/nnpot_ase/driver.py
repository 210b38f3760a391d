"""ASE as the engine of `nnpot.md`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
from ase import Atoms
from ase.calculators.calculator import CalculationFailed, Calculator, all_changes
from ase.constraints import FixAtoms
from ase.md.langevinbaoab import LangevinBAOAB
from ase.md.verlet import VelocityVerlet

from nnpot.errors import InputError, SimulationError
from nnpot.external.base import External
from nnpot.external.calculators import CalculatorModel
from nnpot.external.lookup import AnyEngine
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from nnpot.simulation.engines import Hardware, Setup, State
from nnpot.simulation.settings import Settings
from nnpot.units import BAR, BOLTZMANN, FEMTOSECOND
from nnpot_ase.calculator import NNPotCalculator

BAROSTAT_TIME = 1000 * FEMTOSECOND


class Driver:
    """Velocity Verlet, or Langevin dynamics with or without a Langevin piston."""

    n_held = 0

    def __init__(
        self, setup: Setup, engine: AnyEngine, settings: Settings, hardware: Hardware
    ) -> None:
        if hardware != Hardware():
            raise InputError("The platform and the bridge are OpenMM's. Leave them out with ASE.")
        self._engine, self._settings = engine, settings
        atoms = self._atoms = Atoms(setup.graph.numbers, pbc=setup.pbc)
        atoms.info["charge"] = setup.region.charge
        atoms.set_masses(np.where(setup.masses > 0, setup.masses, 1.0))
        if not setup.masses.all():
            atoms.set_constraint(FixAtoms(mask=setup.masses == 0))
        if isinstance(engine, Engine):
            atoms.calc = NNPotCalculator(engine.model, device=engine.device, dtype=engine.dtype)
        else:
            atoms.calc = getattr(engine, "calculator", None) or _Calculator(engine)
        if settings.ensemble == "npt" and "stress" not in atoms.calc.implemented_properties:
            raise InputError("ASE's barostat needs a stress, and this model has none. Use openmm.")

    def load(self, state: State) -> None:
        """See `nnpot.simulation.engines.Driver`."""
        atoms, settings = self._atoms, self._settings
        atoms.positions, atoms.cell = state.positions, state.cell
        atoms.set_velocities(state.velocities / FEMTOSECOND)
        timestep, options = settings.timestep_fs * FEMTOSECOND, {}
        if settings.ensemble == "npt":
            # The piston's mass is that of Martyna, Tobias and Klein.
            mass = 3 * (len(atoms) + 1) * BOLTZMANN * settings.temperature_k * BAROSTAT_TIME**2
            options = {"externalstress": -settings.pressure_bar * BAR, "P_mass": mass}
            options |= {"P_tau": BAROSTAT_TIME}
        with self._calculating():
            if settings.ensemble == "nve":
                self._dynamics = VelocityVerlet(atoms, timestep)
                return
            self._dynamics = LangevinBAOAB(
                *(atoms, timestep),
                temperature_K=settings.temperature_k,
                T_tau=1000 * FEMTOSECOND / settings.friction_per_ps,
                hydrostatic=True,
                rng=np.random.default_rng(settings.seed),
                **options,
            )

    def advance(self, steps: int) -> None:
        """See `nnpot.simulation.engines.Driver`."""
        with self._calculating():
            for _ in range(steps):
                self._dynamics.step()

    def state(self) -> State:
        """See `nnpot.simulation.engines.Driver`."""
        atoms = self._atoms
        return State(
            atoms.get_positions(), atoms.get_velocities() * FEMTOSECOND, atoms.cell.array.copy()
        )

    def energies(self) -> tuple[float, float]:
        """See `nnpot.simulation.engines.Driver`."""
        with self._calculating():
            total = self._atoms.get_potential_energy()
        return total - self._engine.references(
            self._atoms.numbers
        ), self._atoms.get_kinetic_energy()

    @contextmanager
    def _calculating(self) -> Iterator[None]:
        engine = self._engine
        try:
            with (
                engine.attached(self._atoms)
                if isinstance(engine, CalculatorModel)
                else nullcontext()
            ):
                yield
        except CalculationFailed as error:
            raise SimulationError(f"The calculator failed: {error}.") from error


class _Calculator(Calculator):
    """Of a model that is no calculator by itself."""

    implemented_properties = ("energy", "forces")

    def __init__(self, potential: External) -> None:
        super().__init__()
        self._potential = potential

    def calculate(
        self, atoms: Atoms, properties: Sequence[str], system_changes: Sequence[str] = all_changes
    ) -> None:
        super().calculate(atoms)
        response = self._potential(Batch.from_atoms([atoms]))
        self.results = {"energy": float(response.energy[0]), "forces": response.forces}
