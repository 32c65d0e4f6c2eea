"""Machines from the text that other tools print. Nothing here opens a file."""
