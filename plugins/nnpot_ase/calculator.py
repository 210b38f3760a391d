"""The ASE calculator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from ase import Atoms
from ase.calculators.calculator import Calculator, PropertyNotImplementedError, all_changes

from nnpot.chemistry.electrons import stated_state
from nnpot.models.storage import ModelLike
from nnpot.runtime.batch import Batch
from nnpot.runtime.binding import Binding
from nnpot.runtime.engine import Compile, Engine

VOIGT = ([0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1])


class NNPotCalculator(Calculator):
    """Energies and forces from an nnpot model. The total charge is ``atoms.info["charge"]``.

    Every calculation fills `results` with ``energy``, ``forces``, ``energies``, ``charges`` and
    ``energy_std``; also ``dipole`` for a molecule. ``stress`` and ``forces_std`` join them once
    they have been asked for.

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

    implemented_properties = (
        *("energy", "free_energy", "forces", "stress"),
        *("energies", "charges", "dipole", "energy_std", "forces_std"),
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
        self.engine = Engine(model, device=device, dtype=dtype, compile=compile)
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
        if self.atoms is None or _system_of(atoms) != self._system:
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
        system = _system_of(atoms)
        if self._binding is None or system[1:] != self._system[1:]:
            self._binding = self.engine.bind(Batch.from_atoms([atoms]))
            self._references = self.engine.model.reference_energies(atoms.numbers)
        if system != self._system:
            self._copy, self._system = atoms.copy(), system
        # ASE clears `atoms` whenever anything has moved, and a full copy is slow.
        self.atoms = self._copy
        self.atoms.arrays["positions"] = atoms.positions.copy()

        self._asked_for.update(properties)
        strained = "stress" in self._asked_for and atoms.pbc.any() and atoms.cell.volume > 0
        if "stress" in properties and not strained:
            raise PropertyNotImplementedError("Stress needs a periodic cell of three vectors.")
        hidden = "forces_std" in self._asked_for
        result = self._binding(
            atoms.positions, cell=atoms.cell.array, virial=bool(strained), hidden=hidden
        )
        energies = result.energies + self._references
        energy = float(energies.sum())
        self.results = {
            "energy": energy,
            "free_energy": energy,
            "forces": result.forces,
            "energies": energies,
            "charges": result.charges,
            "energy_std": float(self.engine.model.uncertainty("energy", result.pooled)),
        }
        if hidden:
            self.results["forces_std"] = self.engine.model.uncertainty("force", result.last)
        if not atoms.pbc.any():
            self.results["dipole"] = result.charges @ atoms.positions
        if result.virial is not None:
            self.results["stress"] = result.virial[VOIGT] / atoms.cell.volume
        if "dipole" in properties and "dipole" not in self.results:
            raise PropertyNotImplementedError("A periodic structure has no unique dipole.")


def _system_of(atoms: Atoms) -> tuple[Any, ...]:
    """Everything but the positions that decides the result, the cell first."""
    arrays = (atoms.cell.array, atoms.numbers, atoms.pbc)
    return (*(array.tobytes() for array in arrays), stated_state(atoms))
