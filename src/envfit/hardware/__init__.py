"""Machines: this host, those that are typed, and those in files."""
