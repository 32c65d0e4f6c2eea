"""Runs from an unpacked pack, before envfit is in its place."""
