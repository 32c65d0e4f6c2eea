"""A team's two files: `envfit.toml`, which says what is wanted, and `envfit.lock`."""
