"""All the data of a training run: joined, checked, and divided."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from nnpot.errors import InputError
from nnpot.runtime.batch import Batch
from nnpot.training.data.check import Finding, check_labels, mend_split
from nnpot.training.data.identity import Identities, identify
from nnpot.training.data.reading import Source, joined, read_data
from nnpot.training.data.splits import (
    TEST,
    TRAINING,
    UNUSED,
    VALIDATION,
    grouping,
    hold_out,
    stated_roles,
)
from nnpot.training.dataset import Dataset
from nnpot.training.folder import checksum
from nnpot.training.own.settings import Settings

HeldOut = Source | float | None
"""Other data; a share below 1, or a count, of the same data; or None for the usual share."""
FEWEST = 5
"""Structures to train on, and by default to validate on."""


class Split(NamedTuple):
    """Each structure's role, and what the data check found."""

    roles: np.ndarray
    findings: list[Finding]

    def rows(self, role: str) -> np.ndarray:
        """The indices of the structures with this role."""
        return np.flatnonzero(self.roles == role)


@dataclass(frozen=True, eq=False)
class Corpus:
    """The structures, whose `Dataset.group` is their index, with the roles that they came with.

    Attributes
    ----------
    groups, by
        See `nnpot.training.data.splits.grouping`.
    wanted
        By role, the share or count that was asked for, if one was.
    """

    data: Dataset
    roles: np.ndarray
    same: Identities
    groups: np.ndarray
    by: str
    wanted: dict[str, float]

    @classmethod
    def read(cls, source: Source, held_out: dict[str, HeldOut], split_by: str) -> Corpus:
        """Structures are numbered through `source`, and then through those `held_out`, by role."""
        parts, wanted = [read_data(source)], {}
        roles = [stated_roles(parts[0])]
        for role, given in held_out.items():
            if isinstance(given, int | float | np.number):
                if not 0 <= given < len(parts[0]) or (given == 0 and role == VALIDATION):
                    raise InputError(
                        f"The {role} set is {given}. Give a share below 1, a count below "
                        f"{len(parts[0])}, or a file."
                    )
                wanted[role] = float(given)
            elif given is not None:
                parts.append(read_data(given))
                roles.append(np.full(len(parts[-1]), role))
        same = identify((data := joined(parts)).batch)
        return cls(data, np.concatenate(roles), same, *grouping(same, split_by), wanted)

    @property
    def fingerprint(self) -> int:
        """It changes with any structure or label."""
        batch = [getattr(self.data.batch, field.name) for field in fields(Batch)]
        return checksum(
            [*batch, *vars(self.data.labels).values(), *self.data.columns.values(), self.roles]
        )

    @cached_property
    def _label_findings(self) -> list[Finding]:
        """They are the same for every fold."""
        return check_labels(self.data, self.same)

    def split(self, settings: Settings, fold: np.ndarray | None = None) -> Split:
        """The roles, with `fold` [structures] as the test set if it is given."""
        roles = self.roles.copy() if fold is None else np.where(fold, TEST, TRAINING).astype("U10")
        n = int((roles == TRAINING).sum())
        usual = {TEST: min(0.1 * n, 10_000), VALIDATION: np.clip(0.05 * n, FEWEST, 2000)}
        for role, count in usual.items():
            if (roles == role).any():
                if role in self.wanted and fold is None:
                    raise InputError(f"The data name their own {role} set. Leave out --{role}.")
                continue
            if (asked := self.wanted.get(role)) is not None:
                count = asked * n if asked < 1 else asked
            hold_out(roles, self.groups, role, round(count) or int(count > 0), settings.seed)
        if settings.size is not None:
            spare = np.random.default_rng(settings.seed).permutation(
                np.flatnonzero(roles == TRAINING)
            )
            roles[spare[settings.size :]] = UNUSED
        found = mend_split(self.data, self.same, roles, by_molecule=self.by == "molecule")
        n_training, n_validation = (roles == TRAINING).sum(), (roles == VALIDATION).sum()
        if n_training < FEWEST or not n_validation:
            raise InputError(
                f"Split by {self.by}, the {len(roles)} structures leave {n_training} to train on "
                f"and {n_validation} to validate on. Give more different "
                f"structures{', or add --split-by frame' * (self.by == 'molecule')}."
            )
        return Split(roles, self._label_findings + found)

    def report(self, split: Split) -> list[str]:
        """The data check in sentences."""
        counts = [f"{len(split.rows(role)):,} for {role}" for role in (TRAINING, VALIDATION, TEST)]
        found = [*map(str, split.findings)] or [
            "No duplicates, leaks, outliers or missing elements."
        ]
        return [*self.data.notes, f"Split by {self.by}: {', '.join(counts)}.", *found]

    def table(self, split: Split) -> pd.DataFrame:
        """Each ``structure``'s ``role``, ``molecule`` number and ``findings``."""
        findings = np.full(len(self.data), "", dtype=object)
        for kind, _, structures in split.findings:
            findings[structures] += f"{kind}; "
        columns = {"role": split.roles, "molecule": self.same.molecule, "findings": findings}
        table = pd.DataFrame(columns).rename_axis("structure")
        return table.assign(findings=table["findings"].str.removesuffix("; "))
