"""`pack`: one file that installs a lock's stack where there is no network."""
