"""Relevance against the redistribution formula, written out layer by layer."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import bmat, csr_array, diags_array, eye_array, kron
from scipy.spatial.transform import Rotation

import nnpot
from nnpot.models.geometry import describe
from nnpot.models.propagation import EPSILON, GAMMA, RULES
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from samples import ASPIRIN, assert_close, exact, molecule, water_cell

STRUCTURES = [ASPIRIN, "C[NH3+]", "CC(=O)[O-]", "[NH3+]CC[NH3+]", "[Cl-]"]


class Neurons:
    """A layer z_j = Σ_i z_ij, with z_ij = W_ji x_i, which passes relevance back by its `rule`."""

    def __init__(self, tape, terms=(), value=None, rule="0"):
        self.terms, self.rule = terms, rule
        self.value = sum(w @ x.value for w, x in terms) if value is None else value
        self.relevance = np.zeros(len(self.value))
        tape.append(self)

    def pass_back(self):
        sign = np.sign(self.value)
        for weights, x in self.terms:
            z = (csr_array(weights) @ diags_array(x.value)).tocoo()
            agreeing, total = z.data * (z.data * sign[z.row] > 0), self.value
            if self.rule == "epsilon":
                total = total + EPSILON * sign
            elif self.rule in ("gamma", "z+"):
                z.data = agreeing if self.rule == "z+" else z.data + GAMMA * agreeing
                total = z.sum(axis=1)
            x.relevance += z.T @ np.divide(self.relevance, total, where=total != 0, out=0 * total)


def cubic_weights(moments):
    """v·Tv and det T as weighted sums of the moments, with a third of each term on each factor."""
    basis, root3 = np.zeros((5, 3, 3)), np.sqrt(3)
    for row, (i, j) in enumerate([(0, 1), (1, 2), (2, 0)]):
        basis[row, i, j] = basis[row, j, i] = 1
    basis[3], basis[4] = np.diag([-1, -1, 2]) / root3, np.diag([1, -1, 0])
    v, t = moments[:, :3], np.einsum("amc,mij->acij", moments[:, 3:], basis)
    by_vector = 2 * np.einsum("acij,ajc->aic", t, v)
    by_tensor = np.einsum("aic,mij,ajc->amc", v, basis, v)
    # For a traceless matrix, det T = tr T³ / 3.
    of_determinant = np.einsum("acij,mij->amc", t @ t, basis)
    return np.hstack([by_vector, by_tensor]) / 3, np.hstack([0 * v, of_determinant]) / 3


def textbook(model, atoms, rule):
    """Each atom's relevance and the network's energy, with every layer as an explicit matrix.

    A gate, a norm and one factor of each square are weights, so they take no relevance.
    """
    shape, n, tape = model.network.shape, len(atoms), []
    w = {name: p.detach().double().numpy() for name, p in model.network.named_parameters()}
    inputs = Engine(model, device="cpu", dtype="float64", compile="never").inputs(
        Batch.from_atoms([atoms])
    )
    vectors = inputs.near.vectors(inputs.positions, inputs.positions, torch.float64)
    geometry = describe(vectors, torch.sqrt(sum(v * v for v in vectors)), shape)
    to_atom = np.eye(n)[inputs.near.neighbour.numpy()]

    def layer(*terms):
        return Neurons(tape, terms)

    def dense(matrix, x):
        return Neurons(tape, [(each(matrix), x)], rule=rule)

    def each(matrix, rows=n):
        return kron(eye_array(rows), csr_array(matrix.T), format="csr")

    def scaled(x, factors):
        return layer((diags_array(np.ravel(factors)), x))

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    def joined(*parts):
        widths = [len(part.value) // n for part in parts]
        rows = np.split(np.eye(sum(widths)), np.cumsum(widths)[:-1])
        return layer(*((each(row), part) for row, part in zip(rows, parts, strict=True)))

    def by_degree(for_vectors, for_tensors):
        blocks = [csr_array(m) for m in [for_vectors] * 3 + [for_tensors] * 5]
        diagonal = bmat([[b if i == j else None for j in range(8)] for i, b in enumerate(blocks)])
        return each(diagonal.toarray())

    elements = state = Neurons(tape, value=w["embedding"][inputs.species.numpy()].ravel())
    moments = None
    for index in range(shape.layers):
        own = {
            name.split(".")[-1]: v for name, v in w.items() if name.startswith(f"layers.{index}.")
        }
        channels = shape.channels if index else shape.first_channels
        summed = shape.radial * channels
        sent = dense(own["send"][:, :channels], state)
        basis = np.einsum("abw,awj->abj", geometry.basis.numpy(), to_atom).reshape(-1, n)
        sums = layer((kron(csr_array(basis), eye_array(channels), format="csr"), sent))
        scalars = layer((each(np.eye(9 * summed)[:, :summed]), sums))
        directed = layer((each(np.eye(9 * summed)[:, summed:]), sums))
        terms = [(by_degree(own["vectors"][:summed], own["tensors"][:summed]), directed)]
        if moments is not None:
            terms.append((0.5 * eye_array(len(moments.value)), moments))
        if moments is not None and shape.passed:
            gates = 2 * sigmoid(state.value.reshape(n, -1) @ own["send"][:, channels:])
            first = layer((each(np.eye(shape.moments)[:, : shape.passed], 8 * n), moments))
            outgoing = scaled(first, np.repeat(gates[:, None], 8, axis=1))
            falloff = np.einsum("awc,awj->caj", geometry.falloff.numpy(), to_atom)
            picks = np.eye(shape.passed)
            spread = sum(
                kron(csr_array(f), np.kron(np.eye(8), np.diag(p)))
                for f, p in zip(falloff, picks, strict=True)
            )
            mixing = by_degree(own["vectors"][summed:], own["tensors"][summed:])
            terms.append((mixing, layer((spread, outgoing))))
        moments = layer(*terms)
        adding = np.kron(np.repeat(np.eye(2), [3, 5], axis=0), np.eye(shape.moments))
        invariants = [layer((each(adding), scaled(moments, moments.value)))]
        if shape.cubic:
            for slopes in cubic_weights(moments.value.reshape(n, 8, -1)):
                adding = np.tile(np.eye(shape.moments), (8, 1))
                invariants.append(layer((each(adding), scaled(moments, slopes))))
        seen = joined(state, scalars, *invariants)
        rows = seen.value.reshape(n, -1)
        seen = scaled(
            seen, np.ones_like(rows) / np.sqrt(0.5 + 0.5 * (rows**2).mean(1, keepdims=True))
        )
        hidden = dense(own["expand"], seen)
        hidden = scaled(hidden, sigmoid(hidden.value))
        same = eye_array(len(state.value))
        state = layer((same, state), (same, dense(own["reduce"], hidden)))
        if index == 0:
            charge = atoms.info.get("charge", 0)
            bids = state.value.reshape(n, -1) @ (w["bid"] @ [1, np.sign(charge)])
            shares = np.exp(8 * np.tanh(bids / 8))
            held = Neurons(tape, value=charge * shares / shares.sum())
            state = layer((eye_array(len(state.value)), state), (each(w["charge_embedding"]), held))
    last = dense(w["head"], state)
    last = scaled(last, sigmoid(last.value))
    energies = layer(
        (eye_array(n), dense(w["energy_head"], last)),
        (w["energy_per_charge"][0] * eye_array(n), held),
    )

    energies.relevance = energies.value.copy()
    for neurons in reversed(tape):
        neurons.pass_back()
    return elements.relevance.reshape(n, -1).sum(1), held.relevance, energies.value.sum()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("smiles", ["NC=O", "C[O-]"])
def test_it_matches_the_textbook_rule(model, smiles, rule):
    why = nnpot.explain(molecule(smiles), rule=rule, model=model)
    elements, total_charge, energy = textbook(model, molecule(smiles), rule)
    assert_close(why.energy - why.pair_terms.sum(), energy, 1e-9)
    assert_close(why.elements, elements, 1e-7)
    assert_close(why.total_charge, total_charge, 1e-7)


@pytest.mark.parametrize("atoms", [*map(molecule, STRUCTURES), water_cell()], ids=str)
def test_it_adds_up_to_the_calculators_energy(model, atoms):
    atoms = exact(atoms, model)
    forces, why = atoms.get_forces(), nnpot.explain(atoms)
    references = model.reference_energies(atoms.numbers).sum()
    assert_close(why.energy, atoms.get_potential_energy() - references, 1e-8)
    assert_close(why.atoms.sum() + why.remainder, why.energy, 1e-12)
    assert abs(why.remainder) < 1e-9
    assert why.total_charge.any() == bool(atoms.info.get("charge"))
    assert_close(exact(atoms, model).get_forces(), forces, 0)


@given(
    smiles=st.sampled_from(STRUCTURES),
    seed=st.integers(0, 1000),
    rule=st.sampled_from([*RULES, "sensitivity", "occlusion"]),
)
def test_it_follows_the_atoms_through_rotation_and_reordering(smiles, seed, rule):
    rng, atoms = np.random.default_rng(seed), molecule(smiles)
    order = rng.permutation(len(atoms))
    other = atoms[order]
    other.positions = Rotation.random(rng=rng).apply(other.positions)
    assert_close(
        nnpot.explain(other, rule=rule).atoms, nnpot.explain(atoms, rule=rule).atoms[order], 1e-7
    )


@pytest.mark.parametrize("rule", ["0", "gamma"])
def test_the_trajectory_route_gives_the_same(trained, rule):
    frames = [molecule("CC(=O)[O-]", seed=seed) for seed in range(3)]
    result = nnpot.analyze(frames, probes=[], rule=rule)
    assert_close(
        result.relevance, [nnpot.explain(atoms, rule=rule).atoms for atoms in frames], 1e-4
    )
    references = trained.reference_energies(frames[0].numbers).sum()
    assert_close(result.relevance.sum(axis=1), result.frames.energy - references, 1e-4)
