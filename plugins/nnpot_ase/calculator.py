"""The ASE calculator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from ase import Atoms
from ase.calculators.calculator import (
    CalculationFailed,
    Calculator,
    PropertyNotImplementedError,
    all_changes,
)

from nnpot.chemistry.electrons import stated_state
from nnpot.models.storage import ModelLike
from nnpot.runtime.batch import Batch, Potential
from nnpot.runtime.binding import Binding
from nnpot.runtime.checks import check_surface
from nnpot.runtime.engine import Compile, Engine

VOIGT = ([0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1])
HIDDEN = ("forces_std", "energy_noise", "forces_noise")
"""The properties that need each atom's last hidden layer."""


class NNPotCalculator(Calculator):
    """Energies and forces from an nnpot model. The total charge is ``atoms.info["charge"]``.

    Every calculation fills `results` with ``energy``, ``forces``, ``energies``, ``charges`` and
    ``energy_std``; also ``dipole`` for a molecule. ``stress``, ``forces_std``, ``energy_noise`` and
    ``forces_noise`` join them once they have been asked for. A model gives only what it was
    trained for: see docs/training.md.

    Parameters
    ----------
    model
        A model or its path. The default is the bundled model.
    device
        ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    dtype
        ``"float32"`` or ``"float64"``.
    compile
        ``"auto"``, ``"wait"`` or ``"never"``; see `nnpot.runtime.engine.Engine`.
    """

    implemented_properties: Sequence[str] = (
        *("energy", "free_energy", "forces", "stress"),
        *("energies", "charges", "dipole", "energy_std", "forces_std"),
        *("energy_noise", "forces_noise"),
    )

    def __init__(
        self,
        model: ModelLike = None,
        *,
        device: str | torch.device = "auto",
        dtype: str | torch.dtype = "float32",
        compile: Compile = "auto",
    ) -> None:
        super().__init__()
        self.engine = Engine(model, device=device, dtype=dtype, compile=compile, bare=True)
        self._baseline = None
        if baseline := self.engine.model.baseline:
            from nnpot.external.lookup import find_external

            self._baseline = find_external(baseline)
            self.implemented_properties = tuple(
                p for p in self.implemented_properties if p not in ("stress", "energies")
            )
        self.atoms: Atoms | None = None
        self._system: tuple[Any, ...] = ()
        self._binding: Binding | None = None
        self._copy, self._references = Atoms(), np.zeros(0)
        self._asked_for: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        atoms = None if self.atoms is None else self.atoms.copy()
        return {**self.__dict__, "_binding": None, "atoms": atoms, "_copy": self._copy.copy()}

    def _get_name(self) -> str:
        return "nnpot"

    def set(self, **options: Any) -> dict[str, Any]:
        """Refuse options, which ASE's base class would store and nothing would read."""
        if options:
            raise TypeError(
                f"NNPotCalculator has no option {next(iter(options))!r} to set. "
                "The total charge is atoms.info['charge']."
            )
        return {}

    def check_state(self, atoms: Atoms, tol: float = 0.0) -> list[str]:
        """What has changed. ASE's own test overlooks the charge, and costs a tenth of a call."""
        if self.atoms is None or _system_of(self._unmagnetic(atoms)) != self._system:
            return list(all_changes)
        return [] if atoms.positions.tobytes() == self.atoms.positions.tobytes() else ["positions"]

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        """Fill `results`."""
        if atoms is None and (atoms := self.atoms) is None:
            raise ValueError("The calculator has no atoms yet. Pass them.")
        self.results: dict[str, Any] = {}
        system = _system_of(atoms := self._unmagnetic(atoms))
        if self._binding is None or system[1:] != self._system[1:]:
            self._binding = self.engine.bind(Batch.from_atoms([atoms]))
            self._references = self.engine.model.reference_energies(atoms.numbers)
        if system != self._system:
            self._copy, self._system = atoms.copy(), system
        # ASE clears `atoms` whenever anything has moved, and a full copy is slow.
        self.atoms = self._copy
        self.atoms.arrays["positions"] = atoms.positions.copy()

        model = self.engine.model
        if model.network.shape.is_smooth:
            self._asked_for.update(properties)
            self._fill(self._binding, atoms)
        else:
            self._fill_energy(atoms, properties)
        if self._baseline is not None:
            self._add_baseline(self._baseline, atoms)
        for name in properties:
            if name not in self.results:
                raise PropertyNotImplementedError(_why_not(name, model.has_charges))

    def _unmagnetic(self, atoms: Atoms) -> Atoms:
        """A model of open shells has its data's spin states, and needs no guess at the moments."""
        if not self.engine.model.closed_shells and "initial_magmoms" in atoms.arrays:
            atoms = atoms.copy()
            del atoms.arrays["initial_magmoms"]
        return atoms

    def _fill(self, binding: Binding, atoms: Atoms) -> None:
        model, asked_for = self.engine.model, self._asked_for
        strained = "stress" in asked_for and atoms.pbc.any() and atoms.cell.volume > 0
        hidden = not asked_for.isdisjoint(HIDDEN)
        result = binding(
            atoms.positions, cell=atoms.cell.array, virial=bool(strained), hidden=hidden
        )
        self._store(result.energies, result.pooled, result.last if hidden else None)
        self.results["forces"] = result.forces
        if model.has_charges:
            self.results["charges"] = result.charges
            if not atoms.pbc.any():
                self.results["dipole"] = result.charges @ atoms.positions
        if result.virial is not None:
            self.results["stress"] = result.virial[VOIGT] / atoms.cell.volume

    def _fill_energy(self, atoms: Atoms, properties: Sequence[str]) -> None:
        """All that a Coulomb-matrix model has."""
        if "forces" in properties or "stress" in properties:
            check_surface(self.engine.model)
        energies, last = self.engine.energies(Batch.from_atoms([atoms]))
        self._store(energies, last.sum(axis=0), last)
        del self.results["energies"]

    def _store(self, energies: np.ndarray, pooled: np.ndarray, last: np.ndarray | None) -> None:
        model, energies = self.engine.model, energies + self._references
        energy = float(energies.sum())
        self.results = {
            "energy": energy,
            "free_energy": energy,
            "energies": energies,
            "energy_std": float(model.uncertainty("energy", pooled)),
        }
        if last is not None:
            self.results["forces_std"] = model.uncertainty("force", last)
            if model.noise:
                self.results["energy_noise"] = model.label_variance("energy", last).sum() ** 0.5
                self.results["forces_noise"] = model.label_variance("force", last) ** 0.5

    def _add_baseline(self, baseline: Potential, atoms: Atoms) -> None:
        below, results = baseline.bind(Batch.from_atoms([atoms]))(atoms.positions), self.results
        if np.isnan(below.energy[0]):
            self.results = {}
            raise CalculationFailed("The model's baseline failed on this structure.")
        results["energy"] = results["free_energy"] = results["energy"] + float(below.energy[0])
        if "forces" in results:
            results["forces"] = results["forces"] + below.forces
        results.pop("energies", None)


def _why_not(name: str, has_charges: bool) -> str:
    if name in ("charges", "dipole") and not has_charges:
        return "This model was trained without atomic charges. Train it on labels that have them."
    return {
        "stress": "Stress needs a periodic cell of three vectors.",
        "dipole": "A periodic structure has no unique dipole.",
        "energies": "A Coulomb-matrix model has no atomic energies. Use nnpot.explain.",
    }.get(name, "This model has not learned its labels' noise. Train it with --noise.")


def _system_of(atoms: Atoms) -> tuple[Any, ...]:
    """Everything but the positions that decides the result, the cell first."""
    arrays = (atoms.cell.array, atoms.numbers, atoms.pbc)
    return (*(array.tobytes() for array in arrays), stated_state(atoms))
