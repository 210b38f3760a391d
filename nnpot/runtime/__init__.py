"""A model in, energies and forces out: neighbour lists, batching, compilation and devices."""
