"""Finds releases on an index, measures their wheels, and writes what it read as rows."""
