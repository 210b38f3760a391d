"""The TorchScript module behind a TorchForce. It needs neither Python nor nnpot to run."""

import numpy as np
import torch
from torch import Tensor, nn

from nnpot.models.model import Model
from nnpot.runtime.checks import CLOSEST
from nnpot.runtime.kept import EVERY_PAIR_UP_TO, TUNING
from nnpot.runtime.links import Links
from nnpot.runtime.region import Region
from nnpot.runtime.tables import Fields, cut, every_pair
from nnpot.runtime.torch_search import OPEN, empty_room, search, with_headroom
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


class SameTensors(nn.Module):
    """A `RegionEnergy` that writes every result into the tensors of its first.

    TorchForce records one CUDA graph for calls with forces and one for the energy alone, and reads
    the results of both from the tensors that the later recording returned.
    """

    def __init__(self, both: RegionEnergy) -> None:
        super().__init__()
        self.both, self.is_first = both, True
        self.energy, self.forces = torch.zeros(1), torch.zeros(1)

    def forward(self, particles: Tensor, box: Tensor | None = None) -> tuple[Tensor, Tensor]:
        energy, forces = self.both(particles, box)
        if self.is_first:
            self.energy, self.forces, self.is_first = energy.clone(), forces.clone(), False
        return self.energy.copy_(energy), self.forces.copy_(forces)


class ListedNetwork(nn.Module):
    """The `inner` of an nnpot model. On a GPU a small molecule's calls read nothing from it.

    Other structures keep their neighbour tables between calls. With `fixed_shapes` they search in
    every call instead, in the room that the first one found and some more, and read nothing either.
    If that room is ever too small, the results are NaN.
    """

    indices: Tensor
    species: Tensor
    charge: Tensor
    rooms: tuple[list[int], list[int]]

    def __init__(
        self, model: Model, region: Region, dtype: torch.dtype, fixed_shapes: bool = False
    ) -> None:
        super().__init__()
        shape, piece = model.network.shape, region.piece
        self.network = scripted_network(model.network, dtype)
        self.fixed_shapes, self.is_first = fixed_shapes, True
        self.skin = 0.0 if fixed_shapes else TUNING["cpu"].search_skin
        self.cutoff, self.long_cutoff = shape.cutoff, shape.long_cutoff
        self.closest, self.open = CLOSEST, OPEN
        self.is_small = len(piece.indices) <= EVERY_PAIR_UP_TO
        self.register_buffer("indices", torch.from_numpy(piece.indices.astype(np.int64)))
        self.register_buffer("species", torch.from_numpy(shape.species(piece.graph.numbers)))
        self.register_buffer("charge", torch.tensor([region.charge], dtype=dtype))
        self.rooms = empty_room(), empty_room()
        self.listed_at = torch.full((len(piece.indices), 3), torch.nan, dtype=torch.float64)
        self.listed_cell = torch.zeros(3, 3, dtype=torch.float64)
        # TorchForce freezes the module, which fails if two attributes share a tensor.
        self.near, self.far = ((torch.zeros(1), torch.zeros(1), torch.zeros(1)) for _ in range(2))

    def forward(self, positions: Tensor, cell: Tensor | None) -> tuple[Tensor, Tensor]:
        is_molecule = cell is None and self.is_small
        may_read = self.is_first or not (positions.is_cuda if is_molecule else self.fixed_shapes)
        if may_read and not bool(torch.isfinite(positions).all()):
            raise ValueError("A position is not a number. The simulation has blown up.")
        owner = torch.zeros_like(self.species)
        fits: Tensor | None = None
        if is_molecule:
            near = every_pair(owner, owner + owner.shape[0], owner.shape[0])
            far = (near[0], near[1], near[2].to(self.charge.dtype))
            if not positions.is_cuda:
                near = cut(near, positions, self.cutoff, [2], 1.0)[0]
        elif self.fixed_shapes:
            if self.is_first:
                self._reserve(positions, cell)
            near, far, fits = self._search(positions, cell, self.rooms, 0.0)
        else:
            self._keep(positions, cell)
            near, far = cut(self.near, positions, self.cutoff, [2], 1.0)[0], self.far
        # Later, a minimiser's trial steps may overlap atoms, and a high energy is the answer.
        if self.is_first:
            self._check_contacts(near, positions)
            self.is_first = False
        energies, forces = self.network(positions, self.species, owner, self.charge, *near, *far)
        energy = energies.double().sum()
        if fits is not None:
            return energy.masked_fill(~fits, torch.nan), forces.masked_fill(~fits, torch.nan)
        return energy, forces

    def _keep(self, positions: Tensor, cell: Tensor | None) -> None:
        now = positions.new_zeros((3, 3)) if cell is None else cell
        if self.listed_at.device == positions.device and torch.equal(now, self.listed_cell):
            moved = torch.linalg.vector_norm(positions - self.listed_at, dim=1).max()
            if bool(moved <= self.skin / 2):
                return
        near, far, _ = self._search(positions, cell, (empty_room(), empty_room()), 1.0)
        self.near, self.far, self.listed_at, self.listed_cell = near, far, positions, now

    def _reserve(self, positions: Tensor, cell: Tensor | None) -> None:
        rooms = (empty_room(), empty_room())
        self._search(positions, cell, rooms, 1.3)
        self.rooms = with_headroom(rooms[0]), with_headroom(rooms[1])

    def _search(
        self,
        positions: Tensor,
        cell: Tensor | None,
        rooms: tuple[list[int], list[int]],
        slack: float,
    ) -> tuple[Fields, Fields, Tensor]:
        if cell is None:
            lattice = positions.new_zeros((3, 3))
            whole = self.open * torch.eye(3, dtype=positions.dtype, device=positions.device)
        else:
            whole, lattice = cell, cell
        where, dtype = (positions, whole, lattice), self.charge.dtype
        near, fits = search(*where, self.cutoff + self.skin, rooms[0], slack, torch.float64, True)
        far, too = search(*where, self.long_cutoff + self.skin, rooms[1], slack, dtype, False)
        return near, far, fits & too

    def _check_contacts(self, near: Fields, positions: Tensor) -> None:
        first = cut(near, positions, self.closest, [2], 1.0)[0][0][:, 0]
        crowded = torch.nonzero(first != torch.arange(first.shape[0], device=first.device))[:, 0]
        if crowded.shape[0] > 0:
            one, other = int(self.indices[crowded[0]]), int(self.indices[first[crowded[0]].long()])
            raise ValueError(f"Atoms {one} and {other} overlap. Check the positions and units.")
