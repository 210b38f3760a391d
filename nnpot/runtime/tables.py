"""Making padded tables. TorchScript compiles most of these functions for TorchForce.

A table here is the three fields of `nnpot.models.inputs.Table`.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

Fields = tuple[Tensor, Tensor, Tensor]


def pad_pairs(first: Tensor, second: Tensor, offsets: Tensor, n_atoms: int) -> Fields:
    """The table of pairs listed once with their offsets [pairs, 3] in Å.

    The table is as wide as its fullest row, so no pair is ever dropped.
    """
    n_pairs, device = first.shape[0], first.device
    rows = torch.cat([first, second])
    counts = torch.bincount(rows, minlength=n_atoms)
    width = max(int(counts.max()), 2)
    # It is a radix sort, so narrow keys are faster.
    order = torch.argsort(rows.short() if n_atoms < 32768 else rows.int(), stable=True, dim=0)
    slots = torch.empty_like(rows)
    starts = torch.repeat_interleave(torch.cumsum(counts, 0) - counts, counts)
    slots.scatter_(0, order, torch.arange(2 * n_pairs, device=device) - starts)
    places = rows * width + slots

    neighbour = torch.arange(n_atoms, device=device).repeat_interleave(width)
    neighbour.scatter_(0, places, torch.cat([second, first]))
    mirror = torch.arange(n_atoms * width, device=device)
    mirror.scatter_(0, places, torch.cat([places[n_pairs:], places[:n_pairs]]))
    padded = torch.full((3, n_atoms * width), 100.0, dtype=offsets.dtype, device=device)
    padded.scatter_(1, places.expand(3, -1), torch.cat([offsets.t(), -offsets.t()], dim=1))
    shape = (n_atoms, width)
    return neighbour.view(shape).int(), mirror.view(shape).int(), padded.view(3, n_atoms, width)


def every_pair(starts: Tensor, sizes: Tensor, largest: int) -> Fields:
    """The table of molecules, from the first index and the size of each atom's own [atoms].

    An atom lists those that follow it, as if its molecule were a ring.
    """
    width, starts, sizes = max(largest - 1, 2), starts[:, None], sizes[:, None]
    rows = torch.arange(starts.shape[0], device=starts.device)[:, None]
    slots = torch.arange(width, device=starts.device)
    real = slots < sizes - 1
    neighbour = torch.where(real, starts + (rows - starts + 1 + slots) % sizes, rows)
    mirror = neighbour * width + torch.where(real, sizes - 2 - slots, slots)
    return neighbour.int(), mirror.int(), (100.0 * (~real).double()).repeat(3, 1, 1)


def cut(
    table: Fields, positions: Tensor, reach: float, room: list[int], slack: float
) -> tuple[Fields, Tensor]:
    """The pairs of `table` that are within `reach`, and whether they fit. See `make_room`."""
    neighbour, mirror, offsets = table
    squared = torch.zeros_like(offsets[0])
    for axis in range(3):
        own = positions[:, axis].contiguous()
        # In this order, both slots of a pair round alike, so both are kept or neither.
        along = own.index_select(0, neighbour.flatten()).view_as(neighbour).sub_(own[:, None])
        along.add_(offsets[axis])
        squared.add_(along.mul_(along))
    columns, fits = compact(squared < reach * reach, room, 0, slack)
    n_atoms, width, device = columns.shape[0], columns.shape[1], columns.device
    slots = torch.arange(n_atoms * width, dtype=torch.int32, device=device).view(n_atoms, width)
    # The new slot of each old one, behind a column that takes the padding.
    moved = mirror.new_zeros((n_atoms, mirror.shape[1] + 1)).scatter_(1, columns + 1, slots)[:, 1:]
    real, columns = columns >= 0, columns.clamp(min=0)
    rows = torch.arange(n_atoms, dtype=torch.int32, device=device)[:, None]
    neighbour = torch.where(real, neighbour.gather(1, columns), rows)
    back = moved.flatten().index_select(0, mirror.gather(1, columns).flatten())
    offsets = offsets.gather(2, columns.expand(3, -1, -1)).masked_fill_(~real, 100.0)
    return (neighbour, torch.where(real, back.view_as(real), slots), offsets), fits


def compact(kept: Tensor, room: list[int], index: int, slack: float) -> tuple[Tensor, Tensor]:
    """Each row's true columns and then -1, `room[index]` in all; and `make_room`'s answer."""
    n_rows, stride = kept.shape[0], kept.shape[1]
    flat = kept.flatten()
    if slack > 0:
        places = pad(torch.nonzero(flat)[:, 0], (0, 1), value=float(flat.shape[0]))
    else:
        # If there are more than these, one of the rows that they fill is too full.
        size = n_rows * room[index] + 1
        places = torch.nonzero_static(flat, size=size, fill_value=flat.shape[0])[:, 0]
    starts = stride * torch.arange(n_rows + 1, device=kept.device)
    edges = torch.searchsorted(places, starts)
    fits = make_room((edges[1:] - edges[:-1]).max(), room, index, slack)
    wanted = edges[:-1, None] + torch.arange(room[index], device=kept.device)
    columns = places.take(wanted.clamp(max=places.shape[0] - 1)).sub_(starts[:-1, None])
    return columns.masked_fill_(wanted >= edges[1:, None], -1), fits


def make_room(need: Tensor, room: list[int], index: int, slack: float) -> Tensor:
    """Whether the capacity ``room[index]`` holds `need`, after raising it to `slack` times that.

    With a `slack` of 0 it stays, and nothing is read from the device. A table that does not fit is
    then wrong, though safe to index with, and the caller must discard what it computes from it.
    """
    if slack > 0 and int(need) > room[index]:
        room[index] = int(slack * int(need))
    return need <= room[index]
