"""The outside world of packages: indexes and their settings, uv and rattler."""
