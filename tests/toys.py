"""Models with known answers."""

import torch
from ase.calculators.lj import LennardJones


class Springs(torch.nn.Module):
    """A spring between every two atoms."""

    def __init__(self, stiffness=10.0, length=1.0):
        super().__init__()
        self.stiffness, self.length = stiffness, length

    def forward(self, numbers, positions):
        return 0.5 * self.stiffness * (torch.pdist(positions) - self.length).square().sum()


class Charged(torch.nn.Module):
    """Its energy shows the charge and the cell that it was given."""

    def forward(self, numbers, positions, charge, cell: torch.Tensor | None = None):
        energy = charge * (numbers * positions[:, 0]).sum()
        return energy if cell is None else energy + cell[0, 0]


class Cliff(Springs):
    """Past some stretch of the first bond, the third atom is flung away."""

    def forward(self, numbers, positions):
        beyond = torch.relu((positions[0] - positions[1]).norm() - 1.05).detach().sign()
        return super().forward(numbers, positions) + 1e5 * beyond * positions[2, 0]


def argon():
    return LennardJones(sigma=3.4, epsilon=0.0104, rc=6.0, smooth=True)
