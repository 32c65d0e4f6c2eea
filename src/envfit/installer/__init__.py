"""`install` and `run`: what to build, when to replace it, and what to try after a failure."""
