"""Sentences and command lines, for all that `fit` and `solver` give as data."""
