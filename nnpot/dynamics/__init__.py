"""Batched relaxation, sampling and probe placement, shared by training and analysis."""
