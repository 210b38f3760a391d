"""Aspirin on the neural potential in classical water, and its hydrogen bonds to that water."""

import tempfile

import nnpot

with tempfile.TemporaryDirectory() as folder:
    # Far too short for a result: this only shows the calls.
    run = nnpot.md(
        "CC(=O)Oc1ccccc1C(=O)O",
        out=folder,
        solvate=True,
        duration_ps=0.3,
        hydrogen_mass=3,
        timestep_fs=2,
    )
    result = nnpot.analyze(run.trajectory, run.topology, "resname LIG", probes=["donor"])

print(*run.notes, sep="\n")
print(run.log[["time_ps", "temperature_k", "density_g_per_ml", "force_std"]])
print(result.sites[["rank", "atoms", "score", "state", "occupancy"]])
