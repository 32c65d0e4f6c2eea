"""Finds, builds, repairs and replaces environments."""
