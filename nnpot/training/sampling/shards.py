"""A stage's labels as numbered files, whose content does not depend on who made them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nnpot.errors import InputError
from nnpot.training.dataset import Dataset
from nnpot.workers.sharing import Workers


class Sampler(NamedTuple):
    """How one shard is made from its random generator.

    Attributes
    ----------
    make
        It runs on a worker, and is given the result of `draw`, if there is one, and the generator.
    draw
        It runs first and here, and picks from data that are too large to send.
    """

    make: Callable[..., Dataset]
    draw: Callable[[np.random.Generator], Dataset] | None = None


@dataclass(frozen=True)
class Shards:
    """The files of one stage."""

    folder: Path
    stage: int
    seed: int

    def fill(
        self,
        wanted: int,
        sampler: Callable[[], Sampler],
        workers: Workers,
        advance: Callable[[int], None],
    ) -> None:
        """Write shards, in order, until they hold `wanted` structures.

        A resumed run that finds them all never calls `sampler`, which can be slow.
        """
        sizes: list[int] = []

        def tasks(draw: Callable[[np.random.Generator], Dataset] | None) -> Iterator[Any]:
            # Sizes vary, so this guesses how many are needed. A surplus is never written.
            for shard in count(len(sizes)):
                if shard > len(sizes) > 0 and shard * sum(sizes) >= wanted * len(sizes):
                    return
                rng = np.random.default_rng([self.seed, self.stage, shard])
                yield (rng,) if draw is None else (draw(rng), rng)

        def parts() -> Iterator[Dataset]:
            make, draw = sampler()
            while True:
                yield from workers.map(partial(_call, make), tasks(draw))

        made = parts()
        while not sizes or sum(sizes) < wanted:
            advance(sum(sizes))
            path = self.folder / f"stage{self.stage}_{len(sizes):05d}.npz"
            if not path.exists():
                if len(part := next(made)) == 0:
                    raise InputError(
                        "The teacher failed on a whole group of structures. Try it on one of the "
                        "molecules by itself."
                    )
                part.save(path)
            else:
                # Whatever was begun was numbered as if this file were missing.
                made = parts()
            sizes.append(len(np.load(path)["energy"]))


def _call(function: Callable[..., Dataset], arguments: tuple[Any, ...]) -> Dataset:
    return function(*arguments)
