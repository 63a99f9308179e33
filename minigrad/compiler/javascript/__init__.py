"""The back end that writes a program as JavaScript."""
