"""A table with a row for each frame, kept on disk so that memory does not grow with it."""

from __future__ import annotations

import tempfile

import numpy as np

from nnpot.analysis.statistics import sampling_error

MOST_BLOCKS = 2048


class Spool:
    """Rows of float64 in a temporary file, which vanishes with the last array that maps it."""

    def __init__(self) -> None:
        self._file, self._shape = tempfile.TemporaryFile(), (0, 0)  # noqa: SIM115

    def append(self, rows: np.ndarray) -> None:
        """Add `rows` [frames, columns]."""
        self._file.write(rows.astype(float).tobytes())
        self._shape = (self._shape[0] + len(rows), rows.shape[1])

    def finish(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All rows, mapped into memory on demand; and each column's mean and its sampling error."""
        (n_rows, n_columns), sums = self._shape, []
        length = -(-n_rows // MOST_BLOCKS)
        with self._file as file:
            file.seek(0)
            while block := file.read(8 * length * n_columns):
                sums.append(np.frombuffer(block).reshape(-1, n_columns).sum(axis=0))
            rows = np.memmap(file, float, "c", shape=self._shape)
        error = sampling_error(np.array(sums[: n_rows // length]) / length)
        return np.asarray(rows), np.sum(sums, axis=0) / n_rows, error
