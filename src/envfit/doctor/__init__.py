"""The cause of a failure and its fix, from a pasted report or from an environment."""
