"""The TorchScript module behind a TorchForce. It needs neither Python nor nnpot to run."""

import numpy as np
import torch
from torch import Tensor, nn

from nnpot.models.model import Model
from nnpot.runtime.checks import CLOSEST
from nnpot.runtime.links import Links
from nnpot.runtime.neighbours import SKIN
from nnpot.runtime.region import Region
from nnpot.runtime.tables import pad_pairs
from nnpot.runtime.torch_search import torch_pairs
from nnpot.runtime.torchscript import scripted_network
from nnpot.units import ANGSTROM_PER_NM, KJ_PER_MOL_PER_EV


class RegionEnergy(nn.Module):
    """Positions of all particles and a box, in nm, to kJ/mol and forces in kJ/mol/nm.

    `inner` takes the region's positions and the cell or None, and works in Å, eV and float64.
    """

    indices: Tensor

    def __init__(self, inner: nn.Module, region: Region) -> None:
        super().__init__()
        self.inner, self.links = inner, Links(region.piece.holders, region.piece.cap_lengths)
        # TorchScript reads no global constants.
        self.length_unit, self.energy_unit = ANGSTROM_PER_NM, KJ_PER_MOL_PER_EV
        self.register_buffer("indices", torch.from_numpy(region.piece.indices.astype(np.int64)))

    def forward(self, particles: Tensor, box: Tensor | None = None) -> tuple[Tensor, Tensor]:
        positions = particles.detach().index_select(0, self.indices).double() * self.length_unit
        cell: Tensor | None = None
        if box is not None:
            cell = box.detach().double() * self.length_unit
        if self.links.holders.shape[0] > 0:
            energy, forces = self.inner(self.links(positions), cell)
            forces = self.links.pull_back(positions, forces)
        else:
            energy, forces = self.inner(positions, cell)
        forces = (forces * (self.energy_unit * self.length_unit)).to(particles.dtype)
        # TorchForce misreads forces that are not contiguous, without an error.
        everything = particles.new_zeros(particles.shape).index_copy_(0, self.indices, forces)
        return energy * self.energy_unit, everything


class EnergyAlone(nn.Module):
    """A `RegionEnergy` as a TorchForce takes it by default: one number, with the right gradient."""

    def __init__(self, both: RegionEnergy) -> None:
        super().__init__()
        self.both = both

    def forward(self, particles: Tensor, box: Tensor | None = None) -> Tensor:
        energy, forces = self.both(particles, box)
        return energy - (forces * (particles - particles.detach())).sum()


class ListedNetwork(nn.Module):
    """The `inner` of an nnpot model, which keeps its neighbour lists between calls."""

    indices: Tensor
    species: Tensor
    charge: Tensor

    def __init__(self, model: Model, region: Region, dtype: torch.dtype) -> None:
        super().__init__()
        shape, piece = model.network.shape, region.piece
        self.network = scripted_network(model.network, dtype)
        self.cutoff, self.long_cutoff = shape.cutoff + SKIN, shape.long_cutoff + SKIN
        self.skin, self.closest = SKIN, CLOSEST
        self.register_buffer("indices", torch.from_numpy(piece.indices.astype(np.int64)))
        self.register_buffer("species", torch.from_numpy(shape.species(piece.graph.numbers)))
        self.register_buffer("charge", torch.tensor([region.charge], dtype=dtype))
        self.listed_at = torch.full((len(piece.indices), 3), torch.nan, dtype=torch.float64)
        self.listed_cell = torch.zeros(3, 3, dtype=torch.float64)
        # TorchForce freezes the module, which fails if two attributes share a tensor.
        self.near, self.far = (tuple(torch.zeros(1) for _ in range(3)) for _ in range(2))

    def forward(self, positions: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor]:
        if not self._still_listed(positions, cell):
            self._list(positions, cell)
        owner = torch.zeros_like(self.species)
        energies, forces = self.network(
            positions, self.species, owner, self.charge, *self.near, *self.far
        )
        return energies.double().sum(), forces

    def _still_listed(self, positions: Tensor, cell: Tensor | None) -> bool:
        if self.listed_at.device != positions.device:
            return False
        if cell is not None and not torch.equal(cell, self.listed_cell):
            return False
        moved = torch.linalg.vector_norm(positions - self.listed_at, dim=1).max()
        return bool(moved <= self.skin / 2)

    def _list(self, positions: Tensor, cell: Tensor | None) -> None:
        if not bool(torch.isfinite(positions).all()):
            raise ValueError("A position is not a number. The simulation has blown up.")
        first, second, offsets, distances = torch_pairs(positions, self.long_cutoff, cell)
        # A minimiser's trial steps may overlap atoms, and a high energy is the answer to those.
        if bool(self.listed_at.isnan().all()) and bool((distances < self.closest).any()):
            closest = distances.argmin()
            one, other = int(self.indices[first[closest]]), int(self.indices[second[closest]])
            raise ValueError(f"Atoms {one} and {other} overlap. Check the positions and units.")
        near, n_atoms = torch.nonzero(distances < self.cutoff)[:, 0], positions.shape[0]
        self.near = pad_pairs(first[near], second[near], offsets[near], n_atoms)
        self.far = pad_pairs(first, second, offsets, n_atoms)
        self.listed_at = positions
        if cell is not None:
            self.listed_cell = cell
