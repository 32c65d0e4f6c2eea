"""Dependency files, one module for each kind. Each `read(text, file)` gives a `Declared`."""
