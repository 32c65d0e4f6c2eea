"""From an installed environment to facts. Nothing of it is imported into this process."""
