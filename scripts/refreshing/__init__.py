"""Rewrite the generated rows in matrices/. See docs/refresh.md."""
