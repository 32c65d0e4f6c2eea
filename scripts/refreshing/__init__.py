"""Rewrite the generated rows in matrices/. See docs/maintainers/refresh.md."""
