"""Other potentials as ASE calculators. Each function returns None for a system that it cannot do.

ANI-2x and SchNet have their published sizes and random weights, which does not change their time.
"""

import torch
from ase.calculators.calculator import Calculator, all_changes

from nnpot.external.aimnet2 import AIMNet2
from nnpot.runtime.batch import Batch

MOST_ATOMS = {"all_pairs": 1000, "cell_list": 50_000}
"""Beyond the first, a call takes many seconds, or more memory than a workstation has."""


def ani2x(atoms, device, search="all_pairs", members=1, compiler=None):
    """Members of the ensemble, assembled as ``torchani.models.ANI2x`` does it by default."""
    from torchani.arch import Assembler
    from torchani.utils import SYMBOLS_2X

    if len(atoms) > MOST_ATOMS[search] or (compiler and len(atoms) > 10_000):
        return None
    parts = Assembler()
    parts.set_symbols(SYMBOLS_2X)
    parts.set_global_cutoff_fn("cosine")
    parts.set_aev_computer(radial="ani2x", angular="ani2x", strategy="pyaev")
    parts.set_atomic_networks(ctor="ani2x")
    parts.set_neighborlist(search)
    parts.set_gsaes_as_self_energies("wb97x-631gd")
    calculator = parts.assemble(members).requires_grad_(False).to(device).ase()
    if compiler is not None:
        calculator.model = compiler(calculator.model)
    return calculator


def import_schnetpack():
    # It calls this name as it is imported, and PyTorch 2.16 has it no more.
    torch.jit.script = torch.jit._script.script
    import schnetpack

    return schnetpack


def schnet(atoms, device, compiled=False):
    """SchNetPack's own configuration, with its fastest neighbour search."""
    spk = import_schnetpack()
    if len(atoms) > MOST_ATOMS["all_pairs"]:
        return None
    radial, cutoff = spk.nn.GaussianRBF(20, 5.0), spk.nn.CosineCutoff(5.0)
    model = spk.model.NeuralNetworkPotential(
        spk.representation.SchNet(128, 6, radial, cutoff),
        input_modules=[spk.atomistic.PairwiseDistances()],
        output_modules=[spk.atomistic.Atomwise(128, output_key="energy"), spk.atomistic.Forces()],
    ).requires_grad_(False)
    if compiled:
        model.representation.compile(dynamic=True)
    search = spk.transform.MatScipyNeighborList(5.0)
    return spk.interfaces.SpkCalculator(model, search, energy_unit="eV", device=device)


def aimnet2(atoms, device, path):
    """The authors' TorchScript file on the CPU. It has no periodic cells."""
    teacher = AIMNet2(path)

    class Wrapped(Calculator):
        implemented_properties = ("energy", "forces")

        def calculate(self, atoms=None, properties=None, system_changes=all_changes):
            super().calculate(atoms)
            response = teacher.bind(Batch.from_atoms([atoms]))(atoms.positions)
            self.results = {"energy": response.energy[0], "forces": response.forces}

    return None if atoms.pbc.any() else Wrapped()


def gfn2_xtb(atoms, device):
    """tblite, which restarts from the last step's density. The water box takes it minutes."""
    from tblite.ase import TBLite

    return None if len(atoms) > 300 else TBLite(method="GFN2-xTB", verbosity=0)
