"""Each primitive with its derivative, and the NumPy functions composed from primitives."""
