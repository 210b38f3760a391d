"""Labelled structures, in memory and as ``.npz`` files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from nnpot.errors import InputError
from nnpot.files import replacing
from nnpot.runtime.batch import Batch, Response

VALIDATION_ONE_IN = 40
LABELS = ("energy", "forces", "charges")


class Reading(NamedTuple):
    """Of one file. By label: the units that were assumed, and those that its format seldom has."""

    name: str
    note: str
    assumed: dict[str, str]
    unusual: dict[str, str]


@dataclass(frozen=True, eq=False)
class Dataset:
    """Structures with their labels, which are NaN where a structure has none.

    Attributes
    ----------
    group : [structures]
        The same number for all structures made from one molecule. Splits keep groups whole.
    kind : [structures]
        How the structure was made, for reporting errors by kind.
    columns
        Any of ``stress`` [structures, 3, 3] in eV/Å³, and a file's own ``split`` and ``fold``.
    readings
        How its files were read.
    """

    batch: Batch
    labels: Response
    group: np.ndarray
    kind: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    readings: tuple[Reading, ...] = field(default=(), repr=False)

    @property
    def notes(self) -> tuple[str, ...]:
        """Which keys and units each file had."""
        return tuple(dict.fromkeys(reading.note for reading in self.readings))

    def __len__(self) -> int:
        return len(self.batch)

    def select(self, structures: np.ndarray) -> Dataset:
        """The data set of these structure indices."""
        atoms = self.batch.atom_indices(structures)
        labels = Response(
            self.labels.energy[structures], self.labels.forces[atoms], self.labels.charges[atoms]
        )
        columns = {name: values[structures] for name, values in self.columns.items()}
        own = self.group[structures], self.kind[structures]
        return Dataset(self.batch.select(structures), labels, *own, columns, self.readings)

    def has(self, label: str) -> bool:
        """Whether any structure has ``forces``, ``charges`` or ``stress``."""
        values = (
            self.columns.get(label, np.nan) if label == "stress" else getattr(self.labels, label)
        )
        return bool(np.isfinite(values).any())

    def relabelled(self, **labels: np.ndarray) -> Dataset:
        """The same structures with other ``energy``, ``forces`` or ``charges``."""
        return replace(self, labels=replace(self.labels, **labels))

    def sample(self, n_structures: int) -> Dataset:
        """A fixed random choice of at most that many structures, from small to large."""
        chosen = np.random.default_rng(0).permutation(len(self))[:n_structures]
        return self.select(chosen[np.argsort(self.batch.sizes[chosen], kind="stable")])

    def sample_atoms(self, n_atoms: int) -> Dataset:
        """`sample`, of as many structures as hold about that many atoms."""
        return self.sample(int(n_atoms / self.batch.sizes.mean()) + 1)

    def split(self) -> tuple[Dataset, Dataset]:
        """Training and validation sets. A group stays on its side however the data grow."""
        held_out = self.group % VALIDATION_ONE_IN == 0
        return self.select(np.flatnonzero(~held_out)), self.select(np.flatnonzero(held_out))

    def save(self, path: Path) -> None:
        """Write an ``.npz`` file of molecules, whole or not at all."""
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **self._arrays())

    @classmethod
    def load(cls, folder: str | Path) -> Dataset:
        """Join every ``.npz`` file of a folder."""
        paths = sorted(Path(folder).glob("[!.]*.npz"))
        if not paths:
            raise InputError(f"There are no .npz files in {folder}. Give a folder of labels.")
        try:
            return cls.join([cls._from_arrays(dict(np.load(path))) for path in paths])
        except (KeyError, ValueError, EOFError, BadZipFile) as error:
            raise InputError(
                f"{folder} holds .npz files that are damaged or not nnpot's labels ({error!r}). "
                "Give the labels folder of `nnpot distill`."
            ) from None

    @classmethod
    def join(cls, parts: Sequence[Dataset]) -> Dataset:
        """One data set of all the parts, which have the same `columns`."""
        labels = (np.concatenate([getattr(p.labels, name) for p in parts]) for name in LABELS)
        return cls(
            Batch.join([part.batch for part in parts]),
            Response(*labels),
            np.concatenate([part.group for part in parts]),
            np.concatenate([part.kind for part in parts]),
            {name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns},
            tuple(reading for part in parts for reading in part.readings),
        )

    def _arrays(self) -> dict[str, np.ndarray]:
        return {
            "numbers": self.batch.numbers.astype(np.uint8),
            "positions": self.batch.positions.astype(np.float32),
            "n_atoms": self.batch.sizes,
            "charge": self.batch.charge,
            "energy": self.labels.energy,
            "forces": self.labels.forces.astype(np.float32),
            "charges": self.labels.charges.astype(np.float32),
            "group": self.group,
            "kind": self.kind,
        }

    @classmethod
    def _from_arrays(cls, arrays: dict[str, np.ndarray]) -> Dataset:
        structures = (arrays[name] for name in ("numbers", "positions", "n_atoms", "charge"))
        labels = Response(*(arrays[name] for name in LABELS))
        return cls(Batch.of_molecules(*structures), labels, arrays["group"], arrays["kind"])
