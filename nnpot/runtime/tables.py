"""From a list of pairs to a padded table. TorchScript compiles this module for TorchForce."""

import torch
from torch import Tensor


def pad_pairs(
    first: Tensor, second: Tensor, offsets: Tensor, n_atoms: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The fields of a `Table`, from pairs listed once with their offsets [pairs, 3] in Å.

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
    return neighbour.view(shape), mirror.view(shape), padded.view(3, n_atoms, width)
