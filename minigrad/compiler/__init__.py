"""Traces a step once, and replays it as straight-line NumPy source."""
