"""Training SchNetPack's PaiNN, with the sizes, loss and batch of its own rMD17 experiment.

It is spared its data loader and Lightning, and its rate falls to zero within the time it is given.
"""

import time

import numpy as np
import torch

from peers import import_schnetpack


def force_error(training, test, minutes):
    """eV/Å on `test`, after so much processor time on `training`, which are of one molecule."""
    spk = import_schnetpack()
    torch.manual_seed(0)
    model = spk.model.NeuralNetworkPotential(
        spk.representation.PaiNN(128, 3, spk.nn.GaussianRBF(20, 5.0), spk.nn.CosineCutoff(5.0)),
        input_modules=[spk.atomistic.PairwiseDistances()],
        output_modules=[spk.atomistic.Atomwise(128, output_key="energy"), spk.atomistic.Forces()],
    )
    convert = spk.interfaces.AtomsConverter(spk.transform.MatScipyNeighborList(5.0))
    zero, rng = training.labels.energy.mean(), np.random.default_rng(0)

    def batches(data):
        for rows in rng.permutation(len(data)).reshape(-1, 10):
            part = data.select(rows)
            labels = (part.labels.energy - zero, part.labels.forces)
            yield convert(part.batch.to_atoms()), *(torch.tensor(x).float() for x in labels)

    optimiser, spent = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0.0), 0.0
    while spent < 60 * minutes:
        for inputs, energy, forces in batches(training):
            start = time.process_time()
            optimiser.param_groups[0]["lr"] = 1e-3 * max(0.0, 1 - spent / (60 * minutes))
            optimiser.zero_grad()
            found = model(inputs)
            squares = (found["energy"] - energy) ** 2, (found["forces"] - forces) ** 2
            (0.01 * squares[0].mean() + 0.99 * squares[1].mean()).backward()
            optimiser.step()
            if (spent := spent + time.process_time() - start) >= 60 * minutes:
                break
    model.eval()
    return np.mean([(model(x)["forces"] - f).abs().mean().item() for x, _, f in batches(test)])
