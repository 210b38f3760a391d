"""What is known about a structure before any model sees it: bonds, rings, symmetry and charge."""

RING_SIZES = range(4, 9)
"""The sizes of the rings that are scored."""
