"""The facts in `matrices/`, and a user's overlay, as validated values."""

from envfit.matrices.store import Matrix, load_matrix

__all__ = ["Matrix", "load_matrix"]
