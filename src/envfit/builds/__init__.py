"""Toolchains, and compiling a source against an environment's framework."""
