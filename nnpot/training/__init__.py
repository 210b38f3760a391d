"""Data sets, labelling by a teacher, the training loop and the fitting of read-outs."""
