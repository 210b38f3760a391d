"""Other potentials as ASE calculators. Each function returns None for a system that it cannot do.

ANI-2x and SchNet have their published sizes and random weights, which does not change their time.
"""

import torch
from ase.calculators.calculator import Calculator, all_changes

from nnpot.external.aimnet2 import AIMNet2
from nnpot.runtime.batch import Batch


def ani2x(atoms, search="all_pairs", members=1):
    """Members of the ensemble, assembled as ``torchani.models.ANI2x`` does it by default."""
    from torchani.arch import Assembler
    from torchani.utils import SYMBOLS_2X

    parts = Assembler()
    parts.set_symbols(SYMBOLS_2X)
    parts.set_global_cutoff_fn("cosine")
    parts.set_aev_computer(radial="ani2x", angular="ani2x", strategy="pyaev")
    parts.set_atomic_networks(ctor="ani2x")
    parts.set_neighborlist(search)
    parts.set_gsaes_as_self_energies("wb97x-631gd")
    return parts.assemble(members).requires_grad_(False).ase()


def schnet(atoms):
    """SchNetPack's own configuration, with its fastest neighbour search."""
    import schnetpack as spk

    radial, cutoff = spk.nn.GaussianRBF(20, 5.0), spk.nn.CosineCutoff(5.0)
    model = spk.model.NeuralNetworkPotential(
        spk.representation.SchNet(128, 6, radial, cutoff),
        input_modules=[spk.atomistic.PairwiseDistances()],
        output_modules=[spk.atomistic.Atomwise(128, output_key="energy"), spk.atomistic.Forces()],
    )
    search = spk.transform.MatScipyNeighborList(5.0)
    return spk.interfaces.SpkCalculator(model.requires_grad_(False), search, energy_unit="eV")


def aimnet2(atoms, path):
    """The authors' TorchScript file, which has no periodic cells."""
    teacher = AIMNet2(path)

    class Wrapped(Calculator):
        implemented_properties = ("energy", "forces")

        def calculate(self, atoms=None, properties=None, system_changes=all_changes):
            super().calculate(atoms)
            response = teacher.bind(Batch.from_atoms([atoms]))(atoms.positions)
            self.results = {"energy": response.energy[0], "forces": response.forces}

    return None if atoms.pbc.any() else Wrapped()


def gfn2_xtb(atoms):
    """tblite, which restarts from the last step's density. The water box takes it minutes."""
    from tblite.ase import TBLite

    return None if len(atoms) > 300 else TBLite(method="GFN2-xTB", verbosity=0)


def versions():
    """What was timed."""
    from importlib.metadata import version

    names = ("torchani", "schnetpack", "tblite", "ase")
    return ", ".join([f"torch {torch.__version__}", *(f"{n} {version(n)}" for n in names)])
