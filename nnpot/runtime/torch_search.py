"""A cell list in plain torch, which TorchScript can compile, for use where Python is not."""

import torch
from torch import Tensor


def torch_pairs(
    positions: Tensor, cutoff: float, cell: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The fields of `Pairs` for one structure: a molecule, or periodic along all three vectors."""
    n_atoms, device = positions.shape[0], positions.device
    owners, shifts = torch.arange(n_atoms, device=device), torch.zeros_like(positions)
    if cell is None and n_atoms < 200:
        every = torch.triu_indices(n_atoms, n_atoms, 1, device=device)
        lengths = torch.linalg.vector_norm(positions[every[1]] - positions[every[0]], dim=1)
        near = lengths < cutoff
        return every[0][near], every[1][near], shifts[every[0][near]], lengths[near]
    if cell is not None:
        owners, shifts = _with_images(positions, cutoff, cell)
    points = positions[owners] + shifts

    bins = torch.floor((points - points.min(dim=0)[0]) / cutoff).long() + 1
    extent = int(bins.max()) + 2
    keys = (bins[:, 0] * extent + bins[:, 1]) * extent + bins[:, 2]
    sorted_keys, order = torch.sort(keys)
    firsts: list[Tensor] = []
    seconds: list[Tensor] = []
    distances: list[Tensor] = []
    # Three bins in a row are one run of keys, so nine runs cover the 27 around an atom.
    for run in range(9):
        middle = keys[:n_atoms] + ((run // 3 - 1) * extent + run % 3 - 1) * extent
        starts = torch.searchsorted(sorted_keys, middle - 1)
        counts = torch.searchsorted(sorted_keys, middle + 2) - starts
        first = torch.repeat_interleave(counts)
        skipped = (starts - torch.cumsum(counts, 0) + counts)[first]
        second = order[torch.arange(first.shape[0], device=device) + skipped]
        vectors = points.index_select(0, second) - points.index_select(0, first)
        lengths = torch.linalg.vector_norm(vectors, dim=1)
        # Each pair once; an atom meets its own image on one side, along a direction that no
        # lattice vector is perpendicular to.
        ahead = vectors[:, 0] + 0.7390851332 * vectors[:, 1] + 0.5671432904 * vectors[:, 2] > 0
        once = (first < owners[second]) | ((first == owners[second]) & ahead)
        kept = torch.nonzero(once & (lengths < cutoff))[:, 0]
        firsts.append(first[kept])
        seconds.append(second[kept])
        distances.append(lengths[kept])
    first, second = torch.cat(firsts), torch.cat(seconds)
    return first, owners[second], shifts[second] - shifts[first], torch.cat(distances)


def _with_images(positions: Tensor, cutoff: float, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The atom and lattice shift of every image within reach of the cell, its own atoms first."""
    inverse = torch.linalg.inv(cell)
    scaled = positions @ inverse
    wrap = -torch.floor(scaled)
    margin = cutoff * torch.linalg.vector_norm(inverse, dim=0)
    ranges = [torch.arange(-int(m) - 1, int(m) + 2, device=cell.device) for m in margin.unbind(0)]
    images = torch.cartesian_prod(ranges[0], ranges[1], ranges[2])
    images = images[torch.argsort(images.abs().sum(1))].to(cell.dtype)
    inside = (((scaled + wrap)[None] + images[:, None] - 0.5).abs() <= 0.5 + margin).all(dim=2)
    found = torch.nonzero(inside)
    return found[:, 1], (wrap[found[:, 1]] + images[found[:, 0]]) @ cell
