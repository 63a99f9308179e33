"""The table of ops, which drives every op test."""

from tests.op_table import arrays, complexes, core, functions, linalg  # noqa: F401 (each adds its rows)
from tests.op_table.rows import FIXED, OPS

__all__ = ["FIXED", "OPS"]
