"""The NumPy back end: it writes a program as a Python function."""
