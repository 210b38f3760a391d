"""The part of `speed.py` that times one force call through ASE, beside the peers."""

from functools import partial

import pandas as pd
import torch

import peers
import systems
from nnpot.runtime import jit
from nnpot_ase import NNPotCalculator


class Forgetful(NNPotCalculator):
    """As for structures that have nothing to do with each other."""

    def calculate(self, *arguments):
        self._binding = None
        super().calculate(*arguments)


def own(atoms, device, kind=NNPotCalculator, compile="wait"):
    large = len(atoms) > 10_000 and (compile == "never" or kind is Forgetful)
    return None if large else kind(device=device, compile=compile)


def contenders(teacher):
    """By group and name, what makes each calculator for a system and a device."""
    listed = partial(peers.ani2x, search="cell_list")
    compilers = {"TorchScript": jit.script, "torch.compile": partial(torch.compile, dynamic=True)}
    others = {"GFN2-xTB": peers.gfn2_xtb}
    if teacher is not None:
        others["AIMNet2"] = partial(peers.aimnet2, path=teacher)
    return {
        "own": {
            "nnpot": own,
            "nnpot, new neighbour list each call": partial(own, kind=Forgetful),
            "nnpot, no compiler": partial(own, compile="never"),
        },
        "installed": {
            "ANI-2x, one member": peers.ani2x,
            "ANI-2x, eight members": partial(peers.ani2x, members=8),
            "SchNet": peers.schnet,
        },
        "tuned": {
            "ANI-2x, one member, cell list": listed,
            **{
                f"ANI-2x, one member, {name}": lambda atoms, device, compiler=compiler: (
                    listed if atoms.pbc.any() else peers.ani2x
                )(atoms, device, compiler=compiler)
                for name, compiler in compilers.items()
            },
            "SchNet, torch.compile": partial(peers.schnet, compiled=True),
        },
        "other": others,
    }


def working_calls(atoms, frames, makers, device):
    """A peer that is missing, or fails under a compiler, is named and left out."""
    calls = {}
    for name, make in makers.items():
        try:
            if (calculator := make(atoms, device)) is not None:
                call = systems.through_ase(atoms, calculator)
                call(frames[0])
                calls[name] = call
        except Exception as error:
            if name.startswith("nnpot"):
                raise
            print(f"{name} is left out: {type(error).__name__}: {str(error).strip()[:100]!r}")
    return calls


def measure(cases, args):
    torch.compiler.config.recompile_limit = 64
    groups, table = contenders(args.teacher), {}
    makers = {name: make for group in groups.values() for name, make in group.items()}
    for system, (atoms, frames) in cases.items():
        calls = working_calls(atoms, frames, makers, args.device)
        timers = {
            name: systems.steady if name == "nnpot" else systems.milliseconds for name in calls
        }
        rounds = [
            {name: timers[name](call, frames, args.seconds) for name, call in calls.items()}
            for _ in range(systems.rounds(atoms, args))
        ]
        table[system] = pd.DataFrame(rounds).median()
    table = pd.DataFrame(table).reindex(list(makers))
    if args.csv:
        table.to_csv(args.csv)
    against = {
        "the fastest neural peer as installed": [*groups["installed"]],
        "the fastest with any option or compiler": [*groups["installed"], *groups["tuned"]],
        **{name: [name] for name in groups["other"]},
    }
    for title, names in against.items():
        table.loc[f"ratio to {title}"] = table.loc[names].min() / table.loc["nnpot"]
    return table
