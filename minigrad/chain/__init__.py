"""Reads a recorded graph and shows it."""
