"""Files that run in an environment, and import nothing from envfit."""
