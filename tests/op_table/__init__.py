"""The table of ops, which drives every op test."""

from tests.op_table import (  # noqa: F401 (each adds its rows)
    arrays,
    complexes,
    core,
    functions,
    linalg,
    scipy_swap,
)
from tests.op_table.rows import FIXED, OPS

__all__ = ["FIXED", "OPS"]
