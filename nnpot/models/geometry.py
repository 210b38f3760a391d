"""Radial functions and spherical harmonics of the vectors to an atom's neighbours."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from nnpot.models.config import Architecture
from nnpot.models.inputs import Table

DEGREES = (1, 3, 5)
"""Harmonics of l = 0, 1 and 2."""
SHORTEST = 0.85
"""Å. The centre of the first radial function, about the shortest bond."""


class Geometry(NamedTuple):
    """The pair features that every layer shares. They and their slopes vanish at the cutoff.

    Attributes
    ----------
    harmonics : [atoms, 9, width]
    radial : [atoms, radial, width]
    basis : [atoms, 9 * radial, width]
        Every product of a harmonic and a radial function.
    falloff : [atoms, width, passed]
        The weight with which each passed moment reaches a neighbour.
    """

    harmonics: Tensor
    radial: Tensor
    basis: Tensor
    falloff: Tensor


def project(geometry: Geometry, near: Table, sent: Tensor) -> Tensor:
    """Sum what the neighbours `sent` [atoms, c] against the basis: [atoms, 9 * radial, c]."""
    return torch.bmm(geometry.basis, near.gather(sent))


def describe(
    vectors: tuple[Tensor, Tensor, Tensor], distances: Tensor, shape: Architecture
) -> Geometry:
    """Expand the vectors' components and lengths, each [atoms, width] in Å."""

    def count(n: int) -> Tensor:
        return torch.arange(n, dtype=distances.dtype, device=distances.device)

    # Gaussians evenly spaced in log r: narrow over bonds, wide over contacts.
    spacing = math.log(0.92 * shape.cutoff / SHORTEST) / (shape.radial - 1)
    steps = torch.log(distances / SHORTEST) / spacing
    envelope = torch.relu(1 - (distances / shape.cutoff) ** 3) ** 2
    radial = bell(0.7, steps[:, None] - count(shape.radial)[:, None])
    middles = count(shape.passed) * (0.8 * (shape.radial - 1) / max(shape.passed, 1))
    falloff = bell(18 / shape.radial**2, steps[..., None] - middles)

    x, y, z = (component / distances for component in vectors)
    root3 = math.sqrt(3.0)
    harmonics = torch.stack(
        [
            torch.ones_like(x),
            *(x, y, z),
            *(root3 * x * y, root3 * y * z, root3 * z * x),
            *(1.5 * z * z - 0.5, 0.5 * root3 * (x * x - y * y)),
        ],
        dim=1,
    )
    radial = radial * envelope[:, None]
    basis = (harmonics[:, :, None] * radial[:, None]).flatten(1, 2)
    return Geometry(harmonics, radial, basis, falloff * envelope[..., None])


def bell(sharpness: float, x: Tensor) -> Tensor:
    """A Gaussian that levels off at 1e-13. Its tail would be subnormal, which is slow on a CPU."""
    return torch.exp(torch.clamp(-sharpness * x * x, min=-30.0))


def cubic_invariants(moments: Tensor) -> tuple[Tensor, Tensor]:
    """v·Tv and det T, each [atoms, n], of the vectors and tensors in `moments` [atoms, 8, n]."""
    x, y, z, xy, yz, zx, axial, planar = moments.unbind(1)
    third = axial / math.sqrt(3.0)
    xx, yy, zz = planar - third, -planar - third, 2 * third
    along = xx * x * x + yy * y * y + zz * z * z + 2 * (xy * x * y + yz * y * z + zx * z * x)
    determinant = xx * yy * zz + 2 * xy * yz * zx - xx * yz * yz - yy * zx * zx - zz * xy * xy
    return along, determinant
