"""A cell list in plain torch, of fixed shapes, for any device. TorchScript can compile it.

Space is cut into bins at least half the reach thick. Only bins that hold atoms cost anything, so
time and memory are linear in the atoms however they are spread.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from nnpot.runtime.tables import Fields, compact, make_room

OPEN = 1e6
"""Å. The length of the cell along an axis that is not periodic."""


class Bins(NamedTuple):
    """Atoms sorted into bins, and the bins around each. Lengths are in Å, with x, y and z first.

    Attributes
    ----------
    order : [atoms]
        The atoms, bin by bin.
    own, rank : [atoms]
        The bin of each, and its place in that.
    local, wraps : [3, atoms]
        Its position in its bin, and the lattice vector that it lies outside the cell.
    firsts, counts : [bins, directions]
        Which part of `order` the bin in each direction holds. Reversing them negates directions.
    towards : [3, directions]
    images : [3, bins, directions]
        The lattice vector that a step in that direction crosses.
    """

    order: Tensor
    own: Tensor
    rank: Tensor
    local: Tensor
    wraps: Tensor
    firsts: Tensor
    counts: Tensor
    towards: Tensor
    images: Tensor


def empty_room() -> list[int]:
    """The capacities of `search`: steps along three axes, bins, atoms in a bin, slots; its grid."""
    return [1, 1, 1, 1, 1, 2, 1, 1, 1]


def with_headroom(room: list[int]) -> list[int]:
    """`room` for a whole run, in which bins, atoms in a bin and slots may come to need more."""
    return room[:3] + [int(1.2 * need) + 8 for need in room[3:6]] + room[6:]


def search(
    positions: Tensor,
    cell: Tensor,
    lattice: Tensor,
    reach: float,
    room: list[int],
    slack: float,
    dtype: torch.dtype,
    mirrored: bool,
) -> tuple[Fields, Tensor]:
    """The table of one structure's pairs within `reach`, and whether they fit; see `make_room`.

    Parameters
    ----------
    cell, lattice : [3, 3], Å
        The periodic vectors. For an open axis `cell` has one of length `OPEN`, and `lattice` zeros.
    dtype
        Of the offsets.
    mirrored
        Without it, the mirror slots are an empty tensor.
    """
    bins, fits = _sort(positions, cell, lattice, reach, room, slack)
    atoms, depth = torch.arange(positions.shape[0], device=positions.device), room[4]
    n_candidates = bins.firsts.shape[1] * depth
    runs = pad(bins.local.index_select(1, bins.order), (0, depth)).unfold(1, depth, 1).contiguous()
    # A CPU's blocks stay in its cache.
    size = 1 + (1 << (26 if atoms.is_cuda else 18)) // n_candidates
    blocks: list[Tensor] = []
    for rows in atoms.split(size):
        columns, narrow = compact(_within(bins, runs, rows, reach), room, 5, slack)
        fits = fits & narrow
        blocks.append(columns.int())

    shape = [atoms.shape[0], room[5]]
    neighbour = torch.empty(shape, dtype=torch.int32, device=atoms.device)
    offsets = torch.empty([3, shape[0], shape[1]], dtype=dtype, device=atoms.device)
    members = pad(bins.order, (0, depth))
    for index, rows in enumerate(atoms.split(size)):
        blocks[index] = pad(blocks[index], (0, shape[1] - blocks[index].shape[1]), value=-1.0)
        found, shifts = _slots(bins, members, rows, blocks[index], depth)
        neighbour.narrow(0, index * size, rows.shape[0]).copy_(found)
        offsets.narrow(1, index * size, rows.shape[0]).copy_(shifts)
    if mirrored:
        return (neighbour, _mirror(bins, neighbour, torch.cat(blocks), depth), offsets), fits
    return (neighbour, neighbour.new_empty((0, 0)), offsets), fits


def _within(bins: Bins, runs: Tensor, rows: Tensor, reach: float) -> Tensor:
    """[rows, directions * depth] Which places in the bins around each atom hold a neighbour."""
    own, depth = bins.own[rows], runs.shape[2]
    firsts, ranks = bins.firsts.index_select(0, own), torch.arange(depth, device=rows.device)
    # Places beyond the end of a bin start out of reach.
    beyond = torch.ones((depth + 1, depth), dtype=runs.dtype, device=rows.device).triu_()
    squared = (2 * reach * reach * beyond).index_select(
        0, bins.counts[own].flatten().clamp(max=depth)
    )
    for axis in range(3):
        along = runs[axis].index_select(0, firsts.flatten())
        along.add_((bins.towards[axis] - bins.local[axis][rows, None]).view(-1, 1))
        squared.add_(along.mul_(along))
    kept = (squared < (reach + 0.01) ** 2).view(rows.shape[0], -1, depth)
    kept[:, kept.shape[1] // 2].logical_and_(ranks != bins.rank[rows, None])
    return kept.flatten(1)


def _slots(
    bins: Bins, members: Tensor, rows: Tensor, columns: Tensor, depth: int
) -> tuple[Tensor, Tensor]:
    """The neighbours and offsets that the `columns` of `_within` stand for."""
    own, empty, real = bins.own[rows], columns < 0, columns.clamp(min=0)
    direction = torch.div(real, depth, rounding_mode="trunc").long()
    starts = bins.firsts[own] - depth * torch.arange(bins.firsts.shape[1], device=own.device)
    neighbour = torch.where(empty, rows[:, None], members.take(starts.gather(1, direction) + real))
    offsets = bins.wraps.gather(1, neighbour.flatten().expand(3, -1)).view(3, rows.shape[0], -1)
    offsets.neg_().add_(bins.wraps[:, rows, None])
    offsets.add_(bins.images.index_select(1, own).gather(2, direction.expand(3, -1, -1)))
    return neighbour, offsets.masked_fill_(empty, 100.0)


def _mirror(bins: Bins, neighbour: Tensor, columns: Tensor, depth: int) -> Tensor:
    """Slots are in the order of their row and column, and the column that points back is known."""
    n_directions, empty = bins.firsts.shape[1], columns < 0
    stride = n_directions * depth + 1
    rows = torch.arange(neighbour.shape[0], device=neighbour.device)[:, None]
    places = rows * stride + columns.masked_fill(empty, stride - 1)
    back = (n_directions - 1 - torch.div(columns, depth, rounding_mode="trunc")) * depth
    wanted = neighbour.long() * stride + back + bins.rank[:, None]
    mirror = torch.searchsorted(places.flatten(), wanted, out_int32=True)
    slots = torch.arange(mirror.numel(), dtype=torch.int32, device=mirror.device)
    return torch.where(empty, slots.view_as(mirror), mirror.clamp_(max=mirror.numel() - 1))


def _sort(
    positions: Tensor, cell: Tensor, lattice: Tensor, reach: float, room: list[int], slack: float
) -> tuple[Bins, Tensor]:
    device = positions.device
    # A library's inverse would read its status from the device.
    normals = torch.linalg.cross(cell.roll(-1, 0), cell.roll(-2, 0))
    inverse = (normals / (normals * cell).sum(1, keepdim=True)).t()
    thickness = 1 / torch.linalg.vector_norm(inverse, dim=0)
    if slack > 0:
        sizes: list[float] = (thickness / (0.5 * reach * slack ** (1 / 3))).tolist()
        for axis in range(3):
            room[6 + axis] = max(1, int(sizes[axis]))
    grid = torch.stack([cell.new_full((), size) for size in room[6:]])
    scaled = positions @ inverse * grid
    corners, edges = torch.floor(scaled), cell / grid[:, None]
    keys, turns = _wrapped(corners, grid)
    sorted_keys, order = torch.sort(keys, stable=True, dim=0)
    atoms = torch.arange(keys.shape[0], device=device)
    first = torch.searchsorted(sorted_keys, keys)
    rank = torch.empty_like(atoms).scatter_(0, order, atoms) - first
    own = (rank[order] == 0).cumsum(0)[first] - 1

    fits = make_room(own.max() + 1, room, 3, slack) & make_room(rank.max() + 1, room, 4, slack)
    spans = torch.ceil(reach * grid / thickness).long()
    for axis in range(3):
        fits = fits & make_room(spans[axis], room, axis, min(slack, 1.0))
    steps = [torch.arange(-n, n + 1, dtype=grid.dtype, device=device) for n in room[:3]]
    directions = torch.cartesian_prod(steps[0], steps[1], steps[2])
    own = own.clamp(max=room[3] - 1)
    occupied = (corners - turns * grid)[own.new_zeros(room[3]).scatter_(0, own, atoms)]
    wanted, crossed = _wrapped(occupied[:, None] + directions, grid)
    firsts = torch.searchsorted(sorted_keys, wanted)
    counts = torch.searchsorted(sorted_keys, wanted, right=True) - firsts
    local, towards = (
        _rastered(times(scaled - corners, edges)),
        _rastered(times(directions, edges)),
    )
    wraps, images = times(turns, lattice), times(crossed, lattice)
    return Bins(order, own, rank, local, wraps, firsts, counts, towards, images), fits


def _wrapped(corners: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
    """The number of each bin [..., 3] in the cell, and how many cells away it is."""
    turns = torch.floor(corners / grid)
    inside, sizes = (corners - turns * grid).long().unbind(-1), grid.long()
    return (inside[0] * sizes[1] + inside[1]) * sizes[2] + inside[2], turns


def times(counts: Tensor, vectors: Tensor) -> Tensor:
    """``counts @ vectors`` as [3, ...], summed so that opposite counts give exact opposites."""
    flat, axes = counts.reshape(-1, 3).t(), vectors[:, :, None]
    total = axes[0] * flat[0] + axes[1] * flat[1] + axes[2] * flat[2]
    return total.view([3] + list(counts.shape[:-1]))  # noqa: RUF005


def _rastered(lengths: Tensor) -> Tensor:
    """On this raster sums are exact, so a pair is found from both of its atoms or from neither."""
    return (torch.round(1024 * lengths) / 1024).float()
