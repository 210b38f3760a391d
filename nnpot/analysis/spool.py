"""An array with a row for each frame, kept on disk so that memory does not grow with it."""

from __future__ import annotations

import tempfile

import numpy as np

from nnpot.analysis.statistics import sampling_error

MOST_BLOCKS = 2048
MAPPED_FROM = 1_000_000
"""Bytes. Each map holds a file open, which a list of many small results could not afford."""


class Spool:
    """Rows in a temporary file, which vanishes with the last array that maps it."""

    def __init__(self, dtype: type = float) -> None:
        self._file, self._dtype = tempfile.TemporaryFile(), dtype  # noqa: SIM115
        self._shape: tuple[int, ...] = (0,)

    def append(self, rows: np.ndarray) -> None:
        """Add `rows` [frames, ...]."""
        self._file.write(rows.astype(self._dtype).tobytes())
        self._shape = (self._shape[0] + len(rows), *rows.shape[1:])

    def statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """[columns] The mean of rows of float64, and its sampling error."""
        (n_rows, n_columns), sums = self._shape, []
        length = -(-n_rows // MOST_BLOCKS)
        self._file.seek(0)
        while block := self._file.read(8 * length * n_columns):
            sums.append(np.frombuffer(block).reshape(-1, n_columns).sum(axis=0))
        error = sampling_error(np.array(sums[: n_rows // length]) / length)
        return np.sum(sums, axis=0) / n_rows, error

    def finish(self) -> np.ndarray:
        """All rows. Many are mapped into memory on demand."""
        with self._file as file:
            rows = np.memmap(file, self._dtype, "c", shape=self._shape)
        return np.array(rows) if rows.nbytes < MAPPED_FROM else np.asarray(rows)
