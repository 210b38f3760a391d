"""nnpot in ASE."""

from nnpot_ase.calculator import NNPotCalculator

__all__ = ["NNPotCalculator"]
