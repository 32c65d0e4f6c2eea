"""The facts in `matrices/`, and a user's overlay, as validated values."""

from envfit.matrices.load import load_matrix
from envfit.matrices.store import Matrix

__all__ = ["Matrix", "load_matrix"]
